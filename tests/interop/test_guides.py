"""Every command of the README and of the guides works as it is written.

A command that would train for minutes or days gets small sizes appended, and nothing else changes.
The guides that bring Python or C++ code are followed by the tests of those features."""

import csv
import json
import socket
import sys
from pathlib import Path

import pytest
from manual import FENCE, follow, shell

FOLLOWED_ELSEWHERE = {"tutorial.md", "own-model.md", "pytorch.md", "plugins.md"}
SMALL_ENCODEC = (
    "steps=4 batch=2 seconds=0.16 filters=4 warmup=1 valid_every=4 save_every=4 d_start=0 "
    "model.codec.latent=8 model.codec.codebook_size=32 model.critic.filters=4 valid.load.seconds=1"
)
SMALL_MIMI = "steps=4 batch=2 seconds=0.32 valid_every=2 save_every=2 valid.load.seconds=0.96"


def write_script(path, text):
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def programs(bin_dir, tmp_path, monkeypatch):
    """The folder of programs that the reader has on PATH. The reader has recordings, too."""
    folder = tmp_path / "programs"
    folder.mkdir()
    (folder / "graphdot").symlink_to(bin_dir / "graphdot")
    write_script(
        folder / "flowrun",
        f"""case "$*" in
          *--flow*|*--help*|*--preset\\ tiny*) ;;
          encodec*|accumulate*) set -- "$@" {SMALL_ENCODEC} ;;
          mimi*) set -- "$@" {SMALL_MIMI} ;;
        esac
        exec "{bin_dir}/flowrun" "$@" """,
    )
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}", prepend=":")
    return folder


@pytest.fixture
def recordings(flowrun, tmp_path):
    def make(name, count):
        arguments = ["input=builtin:speech", f"output={name}", f"prepare.files.limit={count}"]
        flowrun("prepare", *arguments, cwd=tmp_path)
        return sorted(it for it in (tmp_path / name).rglob("*") if it.suffix in (".wav", ".flac"))

    return make


def last_step(run):
    return max(int(it.name.removeprefix("step-")) for it in run.glob("checkpoints/step-*"))


def test_every_guide_is_followed_by_a_test(source_dir):
    here = Path(__file__).read_text()
    others = "".join(it.read_text() for it in Path(__file__).parent.glob("test_*.py"))
    for guide in (source_dir / "docs/guides").iterdir():
        tests = others if guide.name in FOLLOWED_ELSEWHERE else here
        assert f'"docs/guides/{guide.name}"' in tests


def test_the_readme(source_dir, programs, recordings, flowrun, tmp_path):
    (tmp_path / "talk.wav").write_bytes(recordings("recordings", 8)[0].read_bytes())
    (_, setup), (_, step), (_, commands) = FENCE.findall((source_dir / "README.md").read_text())

    # The tests run inside `make test`, on a finished build, so make only prints its commands.
    planned = shell(setup.replace("make ", "make --dry-run "), source_dir, programs).stdout
    assert "ctest --test-dir build" in planned
    demo = next(line for line in planned.splitlines() if line.startswith("build/bin/flowrun"))
    ran = flowrun(source_dir / demo.split()[1], "--stop-at", 2, cwd=tmp_path)
    assert "report.html" in ran.stdout + ran.stderr

    (tmp_path / "step.toml").write_text(
        """format = 1
        params.data = "recordings"
        model.codec = { type = "encodec", filters = 4, lstm_layers = 0, latent = 8 }
        optimizer.main = { type = "adam", models = ["codec"], lr = 1e-3 }
        flow.train.steps = 2
        """
        + step
    )
    flowrun("step.toml", "--out", "runs/step", cwd=tmp_path)
    assert last_step(tmp_path / "runs/step") == 2

    result = shell(commands, tmp_path, programs)
    assert result.returncode == 0, result.stdout
    for made in ["runs/mine/report.html", "talk.ecdc", "decoded.wav", "encodec.svg"]:
        assert (tmp_path / made).stat().st_size > 0


def test_train_a_codec(source_dir, programs, tmp_path):
    follow(source_dir / "docs/guides/train-a-codec.md", tmp_path, programs)
    assert len(list(tmp_path.glob("decoded/**/*.wav"))) == 8
    assert len(list(tmp_path.glob("tokens/**/*.npy"))) == 8
    assert len(list(csv.DictReader((tmp_path / "scores/scores.csv").open()))) >= 8
    assert (tmp_path / "exported/model.safetensors").exists()
    assert list(tmp_path.glob("exported-onnx/*.onnx"))


def test_fine_tune(
    source_dir, programs, recordings, saved_model, serve_as_hub, tmp_path, monkeypatch
):
    files = recordings("recordings", 6)
    (tmp_path / "held_out").mkdir()
    for file in files[:2]:
        file.rename(tmp_path / "held_out" / file.name)
    for name, value in serve_as_hub(saved_model("mimi")[1], "kyutai/mimi").items():
        monkeypatch.setenv(name, value)
    follow(source_dir / "docs/guides/fine-tune.md", tmp_path, programs)
    before, after = ((tmp_path / it / "summary.csv").read_text() for it in ("before", "after"))
    assert before != after
    assert (tmp_path / "comparison/compare.html").exists()
    assert (tmp_path / "my-mimi/model.safetensors").exists()


def test_experiments(source_dir, programs, tmp_path):
    follow(source_dir / "docs/guides/experiments.md", tmp_path, programs)
    assert json.loads((tmp_path / "runs/faster/parent.json").read_text())["step"] == 10
    assert last_step(tmp_path / "runs/grid/lr=1e-3,batch=2") == 20
    assert (tmp_path / "comparison/compare.html").exists()


def test_debug(source_dir, programs, tmp_path):
    follow(source_dir / "docs/guides/debug.md", tmp_path, programs)
    for made in ["step.svg", "step14.safetensors", "trace.json"]:
        assert (tmp_path / made).stat().st_size > 0


def test_cluster(source_dir, programs, recordings, tmp_path, monkeypatch):
    """One machine stands for the cluster, and Slurm's programs only start what they are given."""
    recordings("recordings", 8)
    (tmp_path / "tools").symlink_to(source_dir / "tools")
    write_script(programs / "sbatch", 'while [[ $1 == --* ]]; do shift; done; exec "$@"')
    write_script(programs / "srun", 'exec "$@"')
    write_script(programs / "torchrun", f'exec "{sys.executable}" -m torch.distributed.run "$@"')
    with socket.create_server(("127.0.0.1", 0)) as free:
        head = f"127.0.0.1:{free.getsockname()[1]}"
    for name, value in {"NODES": "1", "GPUS": "2", "HEAD": head}.items():
        monkeypatch.setenv(name, value)
    follow(source_dir / "docs/guides/cluster.md", tmp_path, programs)
    runs = {run.name: last_step(run) for run in (tmp_path / "runs").iterdir()}
    assert runs == dict.fromkeys(["two", "many", "slurm", "bf16", "recompute", "accumulate"], 4)
