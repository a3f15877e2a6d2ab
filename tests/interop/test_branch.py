"""--from: a new run that goes on from another's checkpoint."""

import json
import shutil

import pytest
from ranks import assert_same_bits, files_of, metrics, write_clips

TINY = ["encodec", "--preset", "tiny"]
AT_10 = "parent/checkpoints/step-00000010"


@pytest.fixture(scope="module")
def trained(flowrun, tmp_path_factory):
    folder = tmp_path_factory.mktemp("branch")
    write_clips(folder / "clips", 12, seed=1)
    flowrun(*TINY, "data=clips", "lr=1e-3", "--out", "parent", cwd=folder)
    return folder


@pytest.fixture
def here(trained, flowrun, tmp_path):
    """Runs flowrun beside a copy of the parent."""
    shutil.copytree(trained / "parent", tmp_path / "parent", symlinks=True)
    return lambda *arguments, **more: flowrun(*arguments, cwd=tmp_path, **more)


@pytest.mark.parametrize("command", [[], ["encodec"], [*TINY, "lr=1e-3"]])
def test_without_changes_it_ends_on_the_parents_bytes(here, tmp_path, command):
    before = files_of(tmp_path / "parent")
    assert "differs" not in here(*command, "--from", AT_10, "--out", "new").stdout
    assert files_of(tmp_path / "parent") == before
    assert files_of(tmp_path / "new/checkpoints") == files_of(tmp_path / "parent/checkpoints")
    assert metrics(tmp_path / "new") == metrics(tmp_path / "parent")
    record = json.loads((tmp_path / "new/parent.json").read_text())
    assert (record["run"], record["step"]) == (str(tmp_path / "parent"), 10)


def test_changes_count_as_in_a_resume_that_accepts_them(here, trained, tmp_path):
    assert (
        "optimizer.g.lr.peak: 0.001 -> 0.01"
        in here("lr=1e-2", "--from", AT_10, "--out", "new").stdout
    )
    by_hand = [*TINY, f"data={trained}/clips", "--out", "by_hand"]
    here(*by_hand, "lr=1e-3", "--stop-at", 10)
    here(*by_hand, "lr=1e-2", "--accept-changes")
    assert_same_bits(tmp_path / "new", tmp_path / "by_hand")
    assert metrics(tmp_path / "new") != metrics(tmp_path / "parent")


def test_the_same_command_resumes_after_the_parent_is_gone(here, tmp_path):
    command = ["--from", "parent/checkpoints/latest", "steps=30"]
    here(*command, "--out", "whole")
    here(*command, "--out", "new", "--stop-at", 25)
    shutil.rmtree(tmp_path / "parent")
    assert "--accept-changes" in here(*command, "lr=1", "--out", "new", status=2).stderr
    assert "Resuming new from step 25" in here(*command, "--out", "new").stdout
    assert_same_bits(tmp_path / "new", tmp_path / "whole")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([AT_10], "--from needs --out"),
        ([AT_10, "--out", "parent"], "did not branch from"),
        ([AT_10, "--out", "new", "lrr=1"], "did you mean 'lr'"),
        ([AT_10, "--out", "new", "--flow", "valid"], "init="),
        (["parent/checkpoints/step-00000015", "--out", "new"], "has kept the steps 10, 20"),
        (["parent/index", "--out", "new"], "it is no checkpoint"),
    ],
)
def test_a_mistake_writes_nothing(here, tmp_path, arguments, message):
    before = files_of(tmp_path)
    assert message in here("encodec", "--from", *arguments, status=2).stderr
    assert files_of(tmp_path) == before


@pytest.mark.parametrize("ranks", [[], ["--ranks", 2]])
def test_a_branch_that_does_not_fit_leaves_no_copies(here, tmp_path, ranks):
    refused = here("--from", AT_10, "--out", "new", "filters=6", *ranks, status=2).stderr
    assert f"init={tmp_path / AT_10}" in refused
    assert refused.count("is stored with shape") <= 9
    assert [file.name for file in (tmp_path / "new").iterdir()] == [".flowrun"]
    here("--from", "parent", "--out", "new")


def test_a_corrupt_checkpoint_is_refused(here, tmp_path):
    (tmp_path / AT_10 / "critic.safetensors").write_text("lost")
    assert "critic.safetensors" in here("--from", AT_10, "--out", "new", status=2).stderr
    here("--from", "parent", "--out", "new")


def test_a_lone_checkpoint_needs_its_command(here, trained, tmp_path):
    shutil.copytree(tmp_path / AT_10, tmp_path / "lone")
    assert "graph is not known" in here("--from", "lone", "--out", "new", status=2).stderr
    assert "the data of flow" in here(*TINY, "--from", "lone", "--out", "new", status=2).stderr
    here(*TINY, f"data={trained}/clips", "lr=1e-3", "--from", "lone", "--out", "new")
    assert_same_bits(tmp_path / "new", tmp_path / "parent")
    assert "lone at 10" in here("--compare", "new", "parent").stdout


def test_a_branch_takes_along_the_models_that_were_trained_first(flowrun, tmp_path):
    flowrun(
        "jen1", "--preset", "tiny", "validate=false", "--out", "a", "--stop-at", 2, cwd=tmp_path
    )
    branched = flowrun("--from", "a", "--out", "b", "--stop-at", 4, cwd=tmp_path)
    assert "trains it first" not in branched.stdout
    flowrun(
        "jen1", "--preset", "tiny", "validate=false", "--out", "a", "--stop-at", 4, cwd=tmp_path
    )
    assert_same_bits(tmp_path / "b", tmp_path / "a")
