"""Runs of each recipe that a released flowrun paused end where that release ended them."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

STORED = Path(__file__).resolve().parents[1] / "data/checkpoints/recipes-1"
RUNS = tomllib.loads((STORED / "runs.toml").read_text())


def resume(flowrun, recipe, run, *more):
    shutil.copytree(STORED / recipe, run, symlinks=True, dirs_exist_ok=False)
    command = [recipe, "--preset", "tiny", "--threads", 1, *RUNS[recipe]["arguments"], "--out", run]
    assert f"from step {RUNS[recipe]['pause']}" in flowrun(*command, *more).stdout
    return command


def flat(file):
    tensors = load_file(file)
    return np.concatenate([tensors[name].ravel().astype(float) for name in sorted(tensors)])


def names(index):
    return [line.split("\t")[0] for line in index.read_text().splitlines()]


@pytest.mark.parametrize("recipe", RUNS)
def test_a_stored_run_keeps_its_data_and_ends_on_the_same_weights(flowrun, tmp_path, recipe):
    run = tmp_path / "run"
    # The second start reads the format that the first one wrote.
    command = resume(flowrun, recipe, run, "--stop-at", RUNS[recipe]["pause"] + 1)
    flowrun(*command)

    for index in (STORED / recipe / "index").iterdir():
        assert names(run / "index" / index.name) == names(index)
    ends = list((STORED / "ends" / recipe).iterdir())
    assert ends
    for end in ends:
        paused = flat(STORED / recipe / "checkpoints/latest" / end.name)
        ours = flat(run / "checkpoints/latest" / end.name)
        # Against how far the last steps moved the weights, since processors round differently.
        assert np.linalg.norm(ours - flat(end)) < 0.02 * np.linalg.norm(flat(end) - paused), (
            end.name
        )


def test_a_run_whose_preset_has_changed_goes_on_from_its_own_graph(flowrun, tmp_path):
    shutil.copytree(STORED / "encodec", tmp_path / "run", symlinks=True)
    said = flowrun("run/graph.toml", "--out", "run", "--threads", 1, cwd=tmp_path).stdout
    assert f"from step {RUNS['encodec']['pause']}" in said


def test_a_stored_run_grows_longer_and_knows_its_features(flowrun, tmp_path):
    resume(flowrun, "rrcm", tmp_path / "rrcm", "pretrain_steps=14")
    assert (
        json.loads((tmp_path / "rrcm/checkpoints/latest/manifest.json").read_text())["step"] == 14
    )

    voice = [
        "hifigan",
        "--flow",
        "reconstruct",
        f"init={STORED / 'hifigan'}",
        "input=builtin:speech",
    ]
    refused = flowrun(*voice, "output=a", "floor=0.1", cwd=tmp_path, status=2)
    assert "floor = 1e-05, not 0.1" in refused.stderr


@pytest.mark.parametrize("recipe", RUNS)
def test_the_graph_of_a_stored_run_still_loads(flowrun, recipe):
    assert "error" not in flowrun(STORED / recipe / "graph.toml", "--check").stderr
