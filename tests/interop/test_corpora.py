"""Corpora and shards as they are downloaded."""

import csv
import gzip
import io
import json
import re
import sys
import tarfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from sounds import RATE, pitch, record, skipped, tone

WANTED = [(400, "One."), (600, 'Two, "they" said')]
(_, ONE), (_, TWO) = WANTED
APART = {"wavs/a.wav": [400], "wavs/b.wav": [600]}
TALK = {"talk.wav": [200, 400, 600, 800]}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def lhotse_recording(name, path):
    return {"id": name, "sources": [{"type": "file", "channels": [0], "source": path}]}


SPANS = [(0.25, ONE), (0.5, TWO)]
HF_TABLE = 'file_name,text\nwavs/a.wav,One.\nwavs/b.wav,"Two, ""they"" said"\n'
# What is named, the recordings with the pitch of each quarter of a second, and the other files.
CORPORA = {
    "lj_speech": ("metadata.csv", APART, {"metadata.csv": f"a|{ONE}|1\nb|{TWO}|2\n"}),
    "common_voice": (
        "train.tsv",
        {"clips/a.mp3": [400], "clips/b.mp3": [600]},
        {"train.tsv": f"client_id\tpath\tsentence\nx\ta.mp3\t{ONE}\ny\tb.mp3\t{TWO}\n"},
    ),
    "nemo": (
        "train.json",
        TALK,
        {
            "train.json": lines(
                *(
                    {"audio_filepath": "talk.wav", "offset": at, "duration": 0.25, "text": text}
                    for at, text in SPANS
                )
            )
        },
    ),
    "fairseq": (
        "lists/train.tsv",
        APART,
        {"lists/train.tsv": "../wavs\na.wav\t4000\nb.wav\t4000\n"}
        | {"wavs/a.txt": ONE, "wavs/b.txt": TWO},
    ),
    "kaldi": (
        "data/wav.scp",
        APART,
        {"data/wav.scp": "u1 wavs/a.wav\nu2 sox wavs/b.wav -t wav - |\n"}
        | {"data/text": f"u1 {ONE}\nu2 {TWO}\n"},
    ),
    "kaldi_segments": (
        "wav.scp",
        TALK,
        {"wav.scp": "r talk.wav\n", "segments": "u1 r 0.25 0.5\nu2 r 0.50 0.75\n"}
        | {"text": f"u1 {ONE}\nu2 {TWO}\n"},
    ),
    "lhotse_cuts": (
        "cuts.jsonl.gz",
        TALK,
        {
            "cuts.jsonl.gz": lines(
                *(
                    {"start": at, "duration": 0.25, "channel": 0, "supervisions": [{"text": text}]}
                    | {"recording": lhotse_recording("r", "talk.wav")}
                    for at, text in SPANS
                )
            )
        },
    ),
    "lhotse_supervisions": (
        "x_supervisions.jsonl",
        TALK,
        {
            "x_recordings.jsonl": lines(lhotse_recording("r", "talk.wav")),
            "x_supervisions.jsonl": lines(
                *(
                    {"recording_id": "r", "start": at, "duration": 0.25, "text": text}
                    for at, text in SPANS
                )
            ),
        },
    ),
    "hugging_face_folder": (".", APART, {"metadata.csv": HF_TABLE}),
    "text_sidecars": (".", APART, {"wavs/a.txt": ONE + "\r\n", "wavs/b.txt": "\ufeff" + TWO}),
}


@pytest.fixture
def items_of(run_nodes, tmp_path):
    """Each item's pitch and text, and what the command said."""

    def run(path, options="", text="files.text", status=0):
        done = run_nodes(
            f"""
            [look.files]
            type = "files"
            path = "{path}"
            shuffle = false
            aliases.text = ["sentence", "caption"]
            {options}
            [look.load]
            type = "load_audio"
            in = "files"
            [look.write]
            type = "write_audio"
            folder = "out"
            in = {{ audio = "load", name = "files.unique_name" }}
            [look.data]
            type = "batch"
            size = 1
            in = {{ text = "{text}", name = "files.unique_name" }}
            [look.table]
            type = "write_table"
            path = "out/table.csv"
            in = {{ text = "data.text", name = "data.name" }}""",
            status=status,
        )
        if status != 0:
            return done.stderr
        found = []
        with (tmp_path / "out/table.csv").open() as table:
            for row in csv.DictReader(table):
                audio = soundfile.read((tmp_path / "out" / row["name"]).with_suffix(".wav"))[0]
                assert len(audio) == RATE // 4
                found.append((pitch(audio), row["text"]))
        return sorted(found), done.stderr

    return run


def lay_out(folder, recordings, texts):
    for name, pitches in recordings.items():
        record(folder / name, np.concatenate([tone(hz) for hz in pitches]))
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pack = gzip.compress if name.endswith(".gz") else bytes
        (folder / name).write_bytes(pack(text.encode()))


@pytest.mark.parametrize("corpus", CORPORA)
def test_a_corpus_works_as_it_ships(items_of, tmp_path, corpus):
    path, recordings, texts = CORPORA[corpus]
    lay_out(tmp_path / "corpus", recordings, texts)
    assert items_of(f"corpus/{path}") == (WANTED, "")


def test_a_command_in_a_kaldi_list_is_never_run(items_of, tmp_path):
    lay_out(tmp_path, APART, {"wav.scp": "u1 touch ran; cat wavs/a.wav |\n"})
    assert re.search("line 1.*never runs", items_of("wav.scp", status=2))
    assert not (tmp_path / "ran").exists()


def test_an_encoding_is_named_and_never_guessed(items_of, tmp_path):
    lay_out(tmp_path, APART, {})
    (tmp_path / "list.csv").write_bytes(
        "path,text\nwavs/a.wav,a\nwavs/b.wav,雨の音\n".encode("cp932")
    )
    assert re.search("line 3.*encoding", items_of("list.csv", status=2), re.DOTALL)
    assert items_of("list.csv", 'encoding = "cp932"')[0] == [(400, "a"), (600, "雨の音")]


def test_paths_that_fit_two_folders_need_a_root(items_of, tmp_path):
    lay_out(tmp_path, APART, {})
    lay_out(tmp_path / "new", {"wavs/a.wav": [800]}, {"lists/all.csv": "path,text\nwavs/a.wav,x\n"})
    assert "`root`" in items_of("new/lists/all.csv", status=2)
    assert items_of("new/lists/all.csv", 'root = "new"')[0] == [(800, "x")]


def wav_bytes(hz):
    audio = io.BytesIO()
    soundfile.write(audio, tone(hz), RATE, format="WAV")
    return audio.getvalue()


def shard(*members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, hz in members:
            member = tarfile.TarInfo(name)
            member.size = len(wav_bytes(hz))
            tar.addfile(member, io.BytesIO(wav_bytes(hz)))
    return packed.getvalue()


def test_no_recording_of_a_shard_is_lost_in_silence(items_of, tmp_path):
    cut = shard(("kept.wav", 1400), ("lost.wav", 1600))
    with tarfile.open(fileobj=io.BytesIO(cut)) as tar:
        second = tar.getmembers()[1].offset
    shards = {
        "a-0.tar": shard(("No. 1.wav", 200), ("No. 2.wav", 400)),
        "a-1.tar": shard(("x.wav", 600)) + shard(("y.wav", 800)),
        "b-0.tar": shard(("take.wav", 1000), ("take.wav", 1200)),
        "b-1.tar": cut[:second],
        "c.tar": shard(("z.wav", 1800)),
    }
    for name, content in shards.items():
        (tmp_path / name).write_bytes(content)
    found, said = items_of("{a,b}-{0..1}.tar::c.tar", "max_bad_share = 1", text="files.name")
    assert [hz for hz, _ in found] == [200, 400, 600, 800, 1000, 1200, 1400, 1800]
    assert "b-1.tar" in said


def test_parquet_goes_through_prepare(flowrun, items_of, tmp_path):
    rows = [{"audio": {"bytes": wav_bytes(hz), "path": None}, "text": text} for hz, text in WANTED]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "train.parquet")
    assert "flowrun prepare" in items_of("train.parquet", status=2)
    python = {"FLOWRUN_PYTHON": sys.executable}
    flowrun("prepare", "input=train.parquet", "output=clean", cwd=tmp_path, env=python)
    assert skipped(tmp_path / "clean") == {}
    assert items_of("clean")[0] == WANTED


def test_long_recordings_count_by_their_length(flowrun, tmp_path):
    for name, seconds in [("long", 600), ("medium", 35), ("short", 2)]:
        record(tmp_path / f"takes/{name}.wav", tone(100, seconds, 2000), 2000)
    tiny = ["encodec", "--preset", "tiny", "data=takes", "valid_data=builtin:speech"]
    epoch = ["validate=false", "batch=1", "steps=epoch_steps", "log_every=1", "--stop-at", 1]
    assert f"step 1/{60 + 3 + 1}" in flowrun(*tiny, *epoch, cwd=tmp_path).stdout
