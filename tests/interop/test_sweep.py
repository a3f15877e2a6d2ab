"""--sweep and the table of --compare."""

import json
import re
import signal
import subprocess
import time

import pytest
from ranks import files_of, metrics

SMALL = ["encodec", "--preset", "tiny", "steps=10", "valid_every=5", "valid.files.limit=2"]
GRID = ["--sweep", "lr=1e-3,-1,1e-2", "--sweep=bandwidths=[3],[3, 6]"]


def table_of(output):
    lines = output.split("Comparison: ")[-1].splitlines()
    heads, *rows = (re.split(r"\s{2,}", line.strip()) for line in lines if line.startswith("  "))
    return [dict(zip(heads, row, strict=True)) for row in rows]


@pytest.fixture(scope="module")
def swept(flowrun, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    return folder, flowrun(*SMALL, *GRID, "--out", "grid", cwd=folder, status=1)


def test_each_run_equals_the_same_run_by_hand(swept, flowrun):
    folder, result = swept
    rows = table_of(result.stdout)
    (row,) = (row for row in rows if (row["lr"], row["bandwidths"]) == ("0.01", "[3, 6]"))
    flowrun(*SMALL, "lr=1e-2", "bandwidths=[3,6]", "--out", "by_hand", cwd=folder)
    ours = folder / "grid" / row["run"]
    assert files_of(ours / "checkpoints") == files_of(folder / "by_hand/checkpoints")


def test_it_goes_on_after_a_failure_and_ends_with_the_ranking(swept):
    folder, result = swept
    assert len(re.findall(r"error: the run lr=-1,\S+ exited with status 2", result.stderr)) == 2
    rows = table_of(result.stdout)
    assert list(rows[0])[:4] == ["run", "bandwidths", "lr", "valid/mel_distance"]
    scores = []
    for row in rows:
        logged = metrics(folder / "grid" / row["run"])
        best, step = min((logged[step, "valid/mel_distance"], step) for step in (5, 10))
        assert (row["valid/mel_distance"], row["best at"]) == (f"{best:.4g}", str(step))
        assert row["valid/si_snr"] == f"{logged[step, 'valid/si_snr']:.4g}"
        scores.append(best)
    assert len(scores) == 4
    assert scores == sorted(scores)
    assert result.stdout.splitlines()[-1].startswith(f"Best: {rows[0]['run']},")
    assert (folder / "grid/compare.html").exists()


def test_a_stopped_sweep_resumes(flowrun, bin_dir, tmp_path):
    command = [*SMALL, "steps=150", "valid_every=150", "--sweep", "seed=1,2", "--out", "grid"]
    first = tmp_path / "grid/seed=1/metrics.jsonl"
    with subprocess.Popen([bin_dir / "flowrun", *command], cwd=tmp_path) as process:
        while not first.exists() or '"step": 5' not in first.read_text():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 128 + signal.SIGTERM
    assert not (tmp_path / "grid/seed=2").exists()
    resumed = flowrun(*command, cwd=tmp_path).stdout
    assert "Resuming grid/seed=1 from step" in resumed
    assert [row["step"] for row in table_of(resumed)] == ["150", "150"]


def test_runs_spread_over_the_devices(flowrun, tmp_path):
    flowrun(*SMALL, "steps=2", "--sweep", "seed=1,2", "--device", "standin", cwd=tmp_path)
    for index in range(2):
        log = (tmp_path / f"runs/encodec-tiny-sweep/seed={index + 1}.log").read_text()
        assert f"Device: standin:{index}" in log
        assert "Finished at step 2" in log


def test_a_sweep_can_branch(flowrun, tmp_path):
    flowrun(*SMALL, "--out", "parent", "--stop-at", 5, cwd=tmp_path)
    flowrun("--from", "parent", "--sweep", "lr=1e-3,1e-2", "--out", "grid", cwd=tmp_path)
    for run in ("lr=1e-3", "lr=1e-2"):
        assert json.loads((tmp_path / "grid" / run / "parent.json").read_text())["step"] == 5
        assert metrics(tmp_path / "parent").items() < metrics(tmp_path / "grid" / run).items()


def test_a_branch_that_failed_is_not_ranked_by_its_parents_score(flowrun, tmp_path):
    flowrun(*SMALL, "filters=4", "--out", "parent", "--stop-at", 5, cwd=tmp_path)
    flowrun("--from", "parent", "--sweep", "filters=4,6", "--out", "grid", cwd=tmp_path, status=1)
    rows = table_of(flowrun("--compare", "grid", cwd=tmp_path).stdout)
    assert [row["run"] for row in rows] == ["filters=4"]


def test_compare_works_out_a_default_that_is_an_expression(flowrun, tmp_path):
    flowrun(*SMALL, "steps=1", "--out", "one", cwd=tmp_path)
    flowrun(*SMALL, "steps=1", "d_chance=0.5", "--out", "two", cwd=tmp_path)
    rows = table_of(flowrun("--compare", "one", "two", cwd=tmp_path).stdout)
    assert {row["run"]: float(row["d_chance"]) for row in rows} == {"one": 2 / 3, "two": 0.5}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sweep", "lrr=1,2"], "did you mean 'lr'"),
        (["--sweep", "lr"], "write NAME=A,B"),
        (["--sweep", "lr=1,,2"], "is empty"),
        (["--sweep", "lr=1,1"], "a value twice"),
        (["--sweep", "betas=[0.5,0.9"], "not closed"),
        (["--sweep", "steps=1,2"], "sets steps twice"),
        (["--sweep", "lr=1,2", "--flow", "valid"], "a flow that trains"),
        ([f"--sweep={key}=0,1,2,3,4,5" for key in "abcd"], "1000 runs at most"),
    ],
)
def test_a_mistake_starts_no_run(flowrun, tmp_path, arguments, message):
    assert flowrun(*SMALL, *arguments, cwd=tmp_path, status=2).stderr.count(message) == 1
    assert list(tmp_path.iterdir()) == []


def test_values_cannot_leave_the_sweeps_folder(flowrun, tmp_path):
    values = "train.score.prefix=../../a,$(b)"
    flowrun(*SMALL, "steps=1", "--sweep", values, "--out", "grid", cwd=tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["grid"]
    assert len(list(tmp_path.glob("grid/*/metrics.jsonl"))) == 2


def test_compare_tells_an_edited_graph_and_keeps_other_files(flowrun, tmp_path):
    for run, seconds in (("one/run", 0.1), ("two/run", 0.2)):
        graph = f'format = 1\nextends = "autoencoder"\n[train.load]\nseconds = {seconds}'
        (tmp_path / "mine.toml").write_text(graph)
        flowrun("mine.toml", "--preset", "tiny", "steps=2", "--out", run, cwd=tmp_path)
    rows = table_of(flowrun("--compare", "one", "two", cwd=tmp_path).stdout)
    assert [(row["run"], row["train.load.seconds"]) for row in rows] == [
        ("one/run", "0.1"),
        ("two/run", "0.2"),
    ]
    assert float(rows[0]["train/loss"]) > 0

    for _ in range(2):
        flowrun("--compare", "one", "two", "--out", "page", cwd=tmp_path)
    (tmp_path / "page/compare.html").write_text("mine")
    refused = flowrun("--compare", "one", "two", "--out", "page", cwd=tmp_path, status=2)
    assert "--overwrite" in refused.stderr
    assert "no such folder" in flowrun("--compare", "one", "tow", cwd=tmp_path, status=2).stderr
