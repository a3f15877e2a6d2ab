"""Encoding a whole corpus."""

import json

import numpy as np
import pytest
from newer_codecs import speechlike
from sounds import record, skipped

SECONDS = [0.21, 0.0004, 0.2, 1.3, 0.0502, 0.21, 0.004, 0.33, 0.11]


def make_corpus(folder):
    for index, seconds in enumerate(SECONDS):
        record(folder / f"{index % 2}/{index}.flac", speechlike(seconds, 24_000, index), 24_000)


def index_of(folder):
    return [json.loads(line) for line in (folder / "index.jsonl").read_text().splitlines()]


def contents(folder):
    return {row["path"]: (folder / row["path"]).read_bytes() for row in index_of(folder)}


def stamps(folder):
    return {file.stem: file.stat().st_mtime_ns for file in folder.rglob("*.npy")}


@pytest.fixture
def tokenize(flowrun, saved_model, tmp_path):
    make_corpus(tmp_path / "corpus")

    def run(output, *more, shape="small", status=0):
        recipe = shape if shape in ("dac", "mimi") else "encodec"
        params = [f"init={saved_model(shape)[1]}", "input=corpus", f"output={output}"]
        params += ["code_format=npy", "piece_seconds=1"]
        return flowrun(recipe, "--flow", "encode", *params, *more, cwd=tmp_path, status=status)

    return run


@pytest.mark.parametrize("shape", ["small", "odd", "segments", "dac", "mimi"])
def test_batches_give_each_file_its_own_codes(tokenize, tmp_path, shape):
    alone = tokenize("alone", "batch=1", shape=shape).stdout
    together = tokenize("together", shape=shape).stdout
    assert "Finished at step 10," in alone
    assert f"Finished at step {10 if shape == 'segments' else 4}," in together
    rows = index_of(tmp_path / "together")
    assert len(rows) == len(SECONDS)
    for row in rows:
        codes = np.load(tmp_path / "together" / row["path"])
        np.testing.assert_array_equal(codes, np.load(tmp_path / "alone" / row["path"]))
        assert codes.shape == (row["codebooks"], row["frames"])
        assert row["source"] == row["path"].replace(".npy", ".flac")
        assert row["codec"].encode() in (tmp_path / "together" / row["path"]).read_bytes()
        if shape != "segments":
            seconds = row["samples"] / row["sample_rate"]
            assert row["frames"] == np.ceil(round(seconds * row["frame_rate"], 9))


def test_a_stopped_job_goes_on_where_it_was(tokenize, tmp_path):
    tokenize("whole")
    codes = tmp_path / "codes"
    tokenize("codes", "--stop-at", 3)
    # As after a kill, which leaves the journal and no index.
    (codes / "index.jsonl").rename(codes / ".index-killed")
    with (codes / ".index-killed").open("a") as journal:
        journal.write('{"path": "0/8.n')
    before = stamps(codes)
    assert 1 < len(before) < len(SECONDS)
    assert f"has done {len(before)} of the 9 files" in tokenize("codes").stdout
    assert stamps(codes).items() >= before.items()
    assert contents(codes) == contents(tmp_path / "whole")
    assert not list(codes.glob(".index*"))

    before = stamps(codes)
    record(tmp_path / "corpus/0/2.flac", speechlike(0.2, 24_000, 77), 24_000)
    (codes / "1/5.npy").unlink()
    tokenize("codes")
    assert {name for name, _ in stamps(codes).items() - before.items()} == {"2", "5"}
    assert "has done 9 of the 9 files" in tokenize("codes").stdout


def test_new_weights_in_the_same_run_encode_again(flowrun, tmp_path):
    make_corpus(tmp_path / "corpus")
    found = []
    for stop in (2, 4):
        flowrun("encodec", "--preset", "tiny", "--out", "run", "--stop-at", stop, cwd=tmp_path)
        flowrun("encodec", "--flow", "encode", "init=run", "input=corpus", "output=c", cwd=tmp_path)
        found.append(contents(tmp_path / "c"))
    assert not found[0].items() & found[1].items()


def test_an_index_of_the_users_own_is_kept(tokenize, tmp_path):
    (tmp_path / "codes").mkdir()
    (tmp_path / "codes/index.jsonl").write_text('{"path": "mine.wav"}\n')
    assert "index.jsonl' exists" in tokenize("codes", status=2).stderr


def test_ranks_share_the_files(tokenize, tmp_path):
    (tmp_path / "corpus/bad.wav").write_text("no audio")
    tokenize("one", "batch=1")
    assert "Finished at step 4," in tokenize("three", "batch=1", "--ranks", 3).stdout
    assert contents(tmp_path / "three") == contents(tmp_path / "one")
    assert list(skipped(tmp_path / "three")) == ["bad.wav"]
