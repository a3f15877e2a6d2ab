"""Several ranks, as real processes over Gloo, equal one process on the whole batch."""

import functools
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from ranks import (
    CUSTOM_GRAPH,
    assert_same_bits,
    assert_same_up_to_rounding,
    by_hand,
    free_port,
    metrics,
    started,
    tensors,
    wait_until,
    write_clips,
)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """EnCodec with batches of 5, 5 and 1, and a validation set of 5 and 2 with a bad file. Adam's
    eps keeps it from blowing up gradients that are only rounding."""
    folder = tmp_path_factory.mktemp("clips")
    data, valid = write_clips(folder / "train", 11, 1), write_clips(folder / "valid", 7, 2)
    (data / "04.wav").write_bytes(b"no audio")
    (valid / "06.wav").write_bytes(b"no audio")
    return [
        *("encodec", "--preset", "tiny", "--device", "cpu", "--threads", 1),
        *(f"data={data}", f"valid_data={valid}", "batch=5", "last_batch=keep", "steps=7"),
        *("log_every=1", "valid_every=3", "model.codec.codebook_size=8", "bandwidths=[0.9, 1.8]"),
        *("model.codec.revive_below=0.9", "optimizer.g.eps=1e-4", "optimizer.d.eps=1e-4"),
        "train.d_backward.when=waveform > 0.15",
    ]


@pytest.fixture(scope="module")
def alone(flowrun, recipe, tmp_path_factory):
    @functools.cache
    def run(*more):
        folder = tmp_path_factory.mktemp("alone") / "run"
        flowrun(*recipe, *more, "--out", folder)
        return folder

    return run


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_train_the_codec_as_one_process_does(flowrun, recipe, alone, tmp_path, ranks):
    result = flowrun(*recipe, "--ranks", ranks, "--out", tmp_path)
    assert_same_up_to_rounding(tmp_path, alone())
    assert 0 < tensors(tmp_path)["optimizer.d", "updates"] < 7
    assert f"step 7: the replicas of all {ranks} ranks are identical" in result.stdout
    assert result.stdout.count("Finished at step 7") == 1
    assert result.stderr.count("04.wav") == 1
    assert len(list(tmp_path.glob("events.*"))) == 1
    for clip in alone().glob("audio/step-00000007/*-original.wav"):
        assert clip.read_bytes() == (tmp_path / clip.relative_to(alone())).read_bytes()


def test_a_run_resumes_on_other_rank_counts(flowrun, recipe, alone, tmp_path):
    flowrun(*recipe, "--ranks", 2, "--stop-at", 2, "--out", tmp_path)
    assert "from step 2" in flowrun(*recipe, "--ranks", 3, "--stop-at", 5, "--out", tmp_path).stdout
    assert "from step 5" in flowrun(*recipe, "--out", tmp_path).stdout
    assert_same_up_to_rounding(tmp_path, alone())


def test_under_torchrun(bin_dir, recipe, alone, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = [*torchrun, *meeting, bin_dir / "flowrun", *recipe, "--out", tmp_path]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert "Ranks: 2, over Gloo" in result.stdout
    assert_same_up_to_rounding(tmp_path, alone())


def test_a_launchers_store_serves_restarts_that_its_machines_count_differently(
    bin_dir, recipe, alone, tmp_path
):
    environments = by_hand(2)
    port = int(environments[0]["MASTER_PORT"])
    store = torch.distributed.TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False)
    for rank, environment in enumerate(environments):
        environment["TORCHELASTIC_USE_AGENT_STORE"] = "True"
        environment["TORCHELASTIC_RESTART_COUNT"] = str(rank)
    command = [bin_dir / "flowrun", *recipe, "--out", tmp_path]
    # In the first start, rank 1 never comes.
    with started(command, environments[:1]):
        wait_until(lambda: store.num_keys() >= 3)
    for stop in [["--stop-at", 1], []]:
        with started([*command, *stop], environments) as ranks:
            assert [rank.wait(120) for rank in ranks] == [0, 0]
    assert_same_up_to_rounding(tmp_path, alone())


def test_with_the_variables_of_srun(bin_dir, recipe, alone, tmp_path):
    step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NODELIST": "127.0.0.[1-2]"}
    step["MASTER_PORT"] = str(free_port())
    tasks = [{**step, "SLURM_PROCID": str(rank), "SLURM_LOCALID": "0"} for rank in range(2)]
    # Only rank 0 needs to see the run folder.
    with started(
        lambda rank: [bin_dir / "flowrun", *recipe, "--out", tmp_path / str(rank)], tasks
    ) as ranks:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
        assert ranks[1].stdout.read() + ranks[1].stderr.read() == ""
    assert_same_up_to_rounding(tmp_path / "0", alone())
    assert not (tmp_path / "1").exists()


@pytest.mark.parametrize("ranks", [2, 3])
def test_draws_conditions_state_and_statistics_cover_the_whole_batch(flowrun, tmp_path, ranks):
    data = write_clips(tmp_path / "clips", 11, 3)
    graph = [CUSTOM_GRAPH, f"data={data}", "--device", "cpu", "--threads", 1]
    flowrun(*graph, "--out", tmp_path / "alone")
    written = (tmp_path / "clips-written").rename(tmp_path / "written-alone")
    # The pause falls between the two steps of an update.
    flowrun(*graph, "--ranks", ranks, "--stop-at", 3, "--out", tmp_path / "ranks")
    flowrun(*graph, "--ranks", ranks, "--out", tmp_path / "ranks")
    assert_same_up_to_rounding(tmp_path / "ranks", tmp_path / "alone")
    state = tensors(tmp_path / "ranks")
    assert state["run.state", "seen"] == 22
    assert 0 < state["run.state", "loud"] < 6
    assert len(list(written.iterdir())) == 5
    for file in written.iterdir():
        assert np.array_equal(np.load(file), np.load(tmp_path / "clips-written" / file.name))


def test_a_nan_on_one_rank_skips_the_update_on_all(flowrun, recipe, alone, tmp_path):
    # The second file is the only loud one, and falls to rank 1.
    data = write_clips(tmp_path / "clips", 10, 4)
    soundfile.write(data / "01.wav", np.full(3000, 5.0), 24_000, "FLOAT")
    more = [f"data={data}", "train.files.shuffle=false", "augment=false", "steps=4"]
    more.append("train.data.in.audio=polarity + 0 * sqrt(4 - polarity)")
    result = flowrun(*recipe, *more, "--ranks", 2, "--out", tmp_path / "run")
    assert "step 1: skipped the update of optimizer 'g': on rank 1, the first" in result.stderr
    assert tensors(tmp_path / "run")["optimizer.g", "updates"] == 2
    assert_same_up_to_rounding(tmp_path / "run", alone(*more))


def test_fp16_backs_off_on_all_ranks_alike(flowrun, recipe, tmp_path):
    result = flowrun(*recipe, "precision=fp16", "steps=12", "--ranks", 2, "--out", tmp_path)
    assert "fp16 overflowed" in result.stdout
    assert "step 12: the replicas of all 2 ranks are identical" in result.stdout
    assert (12, "train/loss_scale") in metrics(tmp_path)


def test_other_flows_give_the_same_files(flowrun, recipe, alone, tmp_path):
    clips = write_clips(tmp_path / "clips", 3, 5)
    codec = ["encodec", f"init={alone()}", f"input={clips}", "--device", "cpu", "--threads", 1]
    for name, more in [("alone", []), ("ranks", ["--ranks", 2])]:
        flowrun(*codec, "--flow", "encode", f"output={tmp_path / name}", *more, cwd=tmp_path)
    assert len(list((tmp_path / "alone").glob("*.ecdc"))) == 3
    for file in (tmp_path / "alone").glob("*.ecdc"):
        assert file.read_bytes() == (tmp_path / "ranks" / file.name).read_bytes()


def test_a_python_models_buffers_stay_alike(flowrun, python_models, tmp_path):
    data = write_clips(tmp_path / "clips", 6, 6)
    model = 'model.net={ type = "python", class = "torch.nn:BatchNorm1d", args.num_features = 1 }'
    shutil.copy(CUSTOM_GRAPH, tmp_path)
    graph = ["ranks.toml", f"data={data}", model, "steps=2", "--device", "cpu", "--ranks", 2]
    assert "step 2: the replicas" in flowrun(*graph, cwd=tmp_path).stdout
    assert tensors(tmp_path / "runs/ranks")["net", "running_var"] != 1


@pytest.mark.parametrize(
    "recipe",
    [
        ["asgan", "batch=8", "steps=24", "valid_every=12", "update_ratio=2", "d_loss_min=1.3"],
        # An untrained vocoder's quietest bands are rounding, which the logarithm would blow up.
        ["hifigan", "batch=3", "steps=4", "mel_difference.of_fake.floor=1e-2"],
        # So is the hinge loss's gradient at a critic's last bias, where real and fake cancel.
        [
            "vocos",
            "batch=3",
            "steps=3",
            "mel_difference.loss.floor=1e-2",
            "judges.pair.kind=least_squares",
        ],
        ["dac", "batch=3", "steps=3"],
        ["mimi", "batch=3", "steps=3", "seconds=1"],  # With few frames, k-means has ties.
    ],
)
def test_ranks_take_the_same_turns_in_the_speech_recipes(flowrun, tmp_path, recipe):
    command = [*recipe, "--preset", "tiny", "--device", "cpu", "--threads", 1, "log_every=1"]
    command += ["optimizer.g.eps=1e-3", "optimizer.d.eps=1e-3"]
    flowrun(*command, "--out", tmp_path / "one")
    assert "are identical" in flowrun(*command, "--ranks", 2, "--out", tmp_path / "two").stdout
    assert_same_up_to_rounding(tmp_path / "two", tmp_path / "one")


@pytest.mark.parametrize(
    "recipe_arguments",
    [
        ["jen1", "steps=5", "optimizer.main.eps=1e-6"],
        ["rrcm", "steps=5"],
        ["deep_privacy2", "steps=5", "path_from=0"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_two_ranks_follow_a_recipe_as_one_does(flowrun, tmp_path, recipe_arguments):
    tiny = [*recipe_arguments, "--preset", "tiny", "--device", "cpu", "--threads", 1]
    flowrun(*tiny, "--out", tmp_path / "alone")
    flowrun(*tiny, "--ranks", 2, "--out", tmp_path / "ranks")
    assert_same_up_to_rounding(tmp_path / "ranks", tmp_path / "alone")


@pytest.mark.parametrize("device", ["cpu", "standin"])
def test_ranks_that_pause_within_an_update_end_on_the_same_bits(flowrun, tmp_path, device):
    data = write_clips(tmp_path / "clips", 11, 3)
    graph = [
        CUSTOM_GRAPH,
        f"data={data}",
        "--threads",
        1,
        "--overwrite",
        "optimizer.main.accumulate=3",
    ]
    ranks = [*graph, "--device", device, "--ranks", 3]
    flowrun(*ranks, "--out", tmp_path / "unbroken")
    flowrun(*ranks, "--stop-at", 4, "--out", tmp_path / "paused")
    shutil.copytree(tmp_path / "paused", tmp_path / "fewer", symlinks=True)
    flowrun(*ranks, "--out", tmp_path / "paused")
    assert_same_bits(tmp_path / "paused", tmp_path / "unbroken")

    flowrun(*graph, "--device", "cpu", "--out", tmp_path / "fewer")
    flowrun(*graph, "--device", "cpu", "--out", tmp_path / "alone")
    assert_same_up_to_rounding(tmp_path / "fewer", tmp_path / "alone")
    assert_same_up_to_rounding(tmp_path / "unbroken", tmp_path / "alone")
