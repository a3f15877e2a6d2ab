"""A rank that fails, dies or stalls ends the whole job with a cause, and the job then resumes."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from ranks import (
    CUSTOM_GRAPH,
    by_hand,
    is_running,
    ranks_of,
    saved_step,
    started,
    wait_until,
    write_clips,
)

PLACE = r"(node 'train\.\w+'|logging and saving)"


@pytest.fixture
def endless(bin_dir, tmp_path):
    data = write_clips(tmp_path / "clips", 12, 1)
    graph = [CUSTOM_GRAPH, f"data={data}", "batch=6", "steps=1000000", "train.log.every=1000"]
    graph += ["train.save.every=10", "--device", "cpu", "--threads", 1]
    return [bin_dir / "flowrun", *graph, "--out", tmp_path / "run"]


@pytest.fixture
def assert_resumes(flowrun, endless, tmp_path):
    def check():
        step = saved_step(tmp_path / "run")
        result = flowrun(*endless[1:], "--ranks", 2, "--stop-at", step + 1)
        assert f"from step {step}\n" in result.stdout

    return check


def wait_for_checkpoint(tmp_path):
    wait_until(lambda: saved_step(tmp_path / "run") > 0)


@pytest.mark.parametrize(
    ("victim", "how", "cause"),
    [
        (1, signal.SIGKILL, "was killed by signal 9"),
        (0, signal.SIGKILL, "was killed by signal 9"),
        (2, signal.SIGSTOP, "no sign of it"),
    ],
)
def test_the_launcher_ends_all_ranks(endless, assert_resumes, tmp_path, victim, how, cause):
    with started([*endless, "--ranks", 3, "--rank-timeout", 6], [{}]) as (launcher,):
        wait_for_checkpoint(tmp_path)
        ranks = ranks_of(launcher)
        os.kill(ranks[victim], how)
        _, errors = launcher.communicate(timeout=60)
    assert launcher.returncode == 1
    assert re.fullmatch(rf"error: rank {victim} .*{cause}.*last seen in {PLACE}.*\n", errors)
    assert not any(map(is_running, ranks.values()))
    assert_resumes()


@pytest.mark.parametrize("victim", [0, 1])
def test_without_a_launcher_the_others_notice(endless, tmp_path, victim):
    with started(endless, by_hand(2)) as ranks:
        wait_for_checkpoint(tmp_path)
        ranks[victim].kill()
        _, errors = ranks[1 - victim].communicate(timeout=60)
        assert ranks[1 - victim].returncode == 1
    assert re.search(rf"error: rank {victim} .*has died.*last seen in {PLACE}", errors)


@pytest.fixture
def fake_ffmpeg(tmp_path):
    """Makes the eighth file, which falls to rank 1, one that this script has to decode."""

    def install(script):
        (tmp_path / "clips/07.wav").unlink()
        (tmp_path / "clips/07.m4a").write_bytes(b"\0\0\0\x20ftypM4A " + bytes(1000))
        (tmp_path / "ffmpeg").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "ffmpeg").chmod(0o755)
        return {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    return install


def test_a_rank_that_hangs_on_a_file_is_named_with_node_and_file(flowrun, endless, fake_ffmpeg):
    hanging = fake_ffmpeg("while kill -0 $PPID; do sleep 0.2; done")
    more = ["train.files.shuffle=false", "--ranks", 2, "--rank-timeout", 4]
    errors = flowrun(*endless[1:], *more, env=hanging, status=1).stderr
    assert re.search(r"rank 1 .*stalled for 4 s.*waiting for node 'train.load'.*07.m4a", errors)


def test_a_read_error_on_one_rank_saves_and_stops_all(flowrun, endless, fake_ffmpeg, tmp_path):
    more = ["train.files.shuffle=false", "--ranks", 2]
    errors = flowrun(*endless[1:], *more, env=fake_ffmpeg("exit 255"), status=1).stderr
    assert re.fullmatch(r"error: rank 1: node 'train.load'.*07.m4a\n", errors, re.DOTALL)
    assert saved_step(tmp_path / "run") == 1


@pytest.mark.parametrize(("target", "how"), [(1, signal.SIGUSR1), (None, signal.SIGINT)])
def test_a_signal_saves_once_and_stops_all(endless, assert_resumes, tmp_path, target, how):
    with started([*endless, "--ranks", 3], [{}]) as (launcher,):
        wait_for_checkpoint(tmp_path)
        ranks = ranks_of(launcher)
        # A terminal interrupts the launcher and all ranks alike.
        for process in [ranks[target]] if target else [launcher.pid, *ranks.values()]:
            os.kill(process, how)
        output, _ = launcher.communicate(timeout=60)
    assert launcher.returncode == 128 + how
    stops = re.findall(rf"Stopped by signal {how} at step (\d+)", output)
    assert stops == [str(saved_step(tmp_path / "run"))]
    assert_resumes()


def test_ranks_die_with_their_launcher(endless, tmp_path):
    with started([*endless, "--ranks", 2], [{}]) as (launcher,):
        wait_for_checkpoint(tmp_path)
        ranks = ranks_of(launcher)
        assert len(ranks) == 2
        launcher.kill()
        wait_until(lambda: not any(map(is_running, ranks.values())))


def test_an_error_on_one_rank_or_on_all_is_said_once(flowrun, endless, tmp_path):
    result = flowrun(*endless[1:], "data=nowhere", "--ranks", 2, cwd=tmp_path, status=2)
    assert result.stderr.count("error:") == 1
    (tmp_path / "run").mkdir()
    (tmp_path / "run/notes.txt").write_text("mine")
    result = flowrun(*endless[1:], "--ranks", 2, status=2)
    assert re.fullmatch(r"error: .* is not a run folder.*\n", result.stderr)


def test_ranks_with_other_settings_or_files_are_refused(endless, tmp_path):
    fewer = shutil.copytree(tmp_path / "clips", tmp_path / "fewer")
    (fewer / "00.wav").unlink()
    for other, cause in [("seed=1", "seed: it has 1, not 0"), (f"data={fewer}", "11 items")]:
        with started(lambda rank, other=other: endless + [other] * rank, by_hand(2)) as ranks:
            assert [rank.wait(60) for rank in ranks] == [2, 2]
            assert re.search(f"rank 1 differs from rank 0 .*{cause}", ranks[0].stderr.read())


def test_a_rank_that_never_comes_is_named(endless):
    with started([*endless, "--rank-timeout", 2], by_hand(2, present=1)) as (lead,):
        assert "rank 1 of 2 did not join within 2 s" in lead.communicate(timeout=60)[1]
        assert lead.returncode == 1


def test_replicas_that_drift_apart_stop_the_job_before_it_saves(
    python_models, flowrun, endless, tmp_path
):
    (tmp_path / "drifting.py").write_text(
        "import torch\n"
        "class Drifting(torch.nn.Conv1d):\n"
        "    def forward(self, value):\n"
        "        self.bias.data += value.mean()\n"
        "        return super().forward(value)\n"
    )
    arguments = "{ in_channels = 1, out_channels = 1, kernel_size = 1 }"
    model = f'{{ type = "python", class = "{tmp_path}/drifting.py:Drifting", args = {arguments} }}'
    result = flowrun(*endless[1:], f"model.net={model}", "--ranks", 2, status=1)
    assert "rank 1 no longer has the same net.bias as rank 0 at step 10" in result.stderr
    assert saved_step(tmp_path / "run") == -1


@pytest.mark.parametrize(
    ("status", "requeues"), [(138, True), (0, False), (1, False), (143, False)]
)
def test_the_slurm_script_requeues_only_for_the_time_limit(source_dir, tmp_path, status, requeues):
    for name, exit_status in [("srun", status), ("scontrol", 0)]:
        (tmp_path / name).write_text(f'#!/bin/sh\nprintf "{name}[%s]" "$@"\nexit {exit_status}\n')
        (tmp_path / name).chmod(0o755)
    result = subprocess.run(
        [source_dir / "tools/flowrun.sbatch", "encodec", "data=my clips"],
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "srun[flowrun]srun[encodec]srun[data=my clips]" in result.stdout
    assert ("scontrol[requeue]scontrol[7]" in result.stdout) == requeues
    assert result.returncode == (0 if requeues else status)
