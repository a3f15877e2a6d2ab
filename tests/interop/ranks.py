"""Starts jobs of several ranks, and compares runs."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
from safetensors.numpy import load_file

CUSTOM_GRAPH = Path(__file__).with_name("ranks.toml")


def write_clips(folder, count, seed):
    """Noisy tones of different lengths and levels."""
    folder.mkdir()
    random = np.random.default_rng(seed)
    for number in range(count):
        time_axis = np.arange(random.integers(2500, 4000)) / 24_000
        tone = np.sin(2 * np.pi * random.uniform(100, 900) * time_axis)
        audio = random.uniform(0.05, 0.5) * (tone + 0.3 * random.normal(size=len(tone)))
        soundfile.write(folder / f"{number:02}.wav", audio, 24_000, "FLOAT")
    return folder


def metrics(run):
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return {
        (line["step"], key): line[key]
        for line in lines
        for key in line
        if not key.startswith(("time/", "device/"))
    }


def tensors(run):
    files = sorted((run / "checkpoints/latest").glob("*.safetensors"))
    return {(file.stem, key): value for file in files for key, value in load_file(file).items()}


def files_of(folder):
    """Every file's bytes, by its name within the folder."""
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def assert_same_bits(run, reference):
    """`reference` is another run, or its tensors."""
    ours, theirs = tensors(run), reference if isinstance(reference, dict) else tensors(reference)
    assert ours.keys() == theirs.keys()
    assert all(ours[key].tobytes() == theirs[key].tobytes() for key in ours)


def assert_same_up_to_rounding(run, reference, tolerance=1e-3):
    for ours, theirs in [(metrics(run), metrics(reference)), (tensors(run), tensors(reference))]:
        assert ours.keys() == theirs.keys()
        for key, expected in theirs.items():
            expected = np.nan_to_num(np.asarray(expected, float))
            found = np.nan_to_num(np.asarray(ours[key], float))
            if key[1].endswith(".pending") and found.ndim > expected.ndim:
                found = found.sum(0)  # Each rank's part is stored.
            error = np.abs(found - expected).max()
            assert error <= tolerance * np.abs(expected).max(), key
    assert (run / "skipped.csv").read_text() == (reference / "skipped.csv").read_text()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def started(command, environments):
    """One process for each environment. None outlives the block."""
    processes = [
        subprocess.Popen(
            list(map(str, command(index) if callable(command) else command)),
            env={**os.environ, **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for index, environment in enumerate(environments)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def by_hand(count, present=None):
    """The environments of ranks that no launcher watches."""
    common = {"WORLD_SIZE": str(count), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    return [{**common, "RANK": str(rank)} for rank in range(present or count)]


def ranks_of(launcher):
    """The launcher's children by rank."""
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children")
    if children.exists():
        ids = children.read_text().split()
    else:
        ids = subprocess.check_output(["pgrep", "-P", str(launcher.pid)], text=True).split()
    found = {}
    for process in map(int, ids):
        variables = Path(f"/proc/{process}/environ").read_bytes().split(b"\0")
        found[next(int(each[5:]) for each in variables if each.startswith(b"RANK="))] = process
    return found


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def saved_step(run):
    latest = run / "checkpoints/latest"
    return int(latest.readlink().name.removeprefix("step-")) if latest.exists() else -1
