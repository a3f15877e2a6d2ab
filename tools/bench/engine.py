"""Measures what has no peer: the engine's own cost, start-up, scaling, and memory over time."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from measure import run

GRAPH = Path(__file__).resolve().parents[2] / "graphs" / "encodec.toml"

Command = list[str]  # flowrun with its graph, device, threads and data.


@contextmanager
def started(command: Command, *more: str) -> Iterator[tuple[int, Iterator[str]]]:
    """A run in a scratch folder: its process id and its lines as they come. Ends it afterwards."""
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [*command, *more, "--out", folder], stdout=subprocess.PIPE, text=True
        ) as process,
    ):
        try:
            yield process.pid, iter(process.stdout or ())
        finally:
            process.kill()


def seconds_to_start(command: Command, preset: str) -> float:
    began = time.perf_counter()
    with started(command, "--preset", preset) as (_, lines):
        if any(line.startswith("Starting a new run") for line in lines):
            return time.perf_counter() - began
    sys.exit("bench: flowrun did not start")


def step_milliseconds(command: Command, *settings: str) -> float:
    output, _ = run([*command, *settings, "--benchmark=step"])
    return float(re.findall(r"([\d.]+) ms a step", output)[0])


def report_engine(command: Command) -> None:
    print("\nThe engine\n\n| | |\n|---|--:|")
    with tempfile.TemporaryDirectory() as folder:
        run([*command, "--preset", "demo", "steps=200", "--out", folder])
        timings = json.loads((Path(folder) / "timings.json").read_text())
    print(f"| Its own share of a demo run | {timings['engine_s'] / timings['seconds']:.2%} |")
    print(f"| The step's wait for data there | {timings['data_wait_s'] / timings['seconds']:.2%} |")
    for preset in ("demo", "bench"):
        seconds = median(seconds_to_start(command, preset) for _ in range(3))
        print(f"| From launch to the rehearsal, {preset} | {seconds:.2f} s |", flush=True)
    for preset, batch, crop in (("demo", 8, 0.25), ("bench", 1, 1.0)):
        base = ["--preset", preset, f"batch={batch}", f"seconds={crop}"]
        usual = step_milliseconds(command, *base)
        for larger in (f"batch={10 * batch}", f"seconds={10 * crop}"):
            ratio = step_milliseconds(command, *base, larger) / usual
            print(f"| {preset} at {batch} x {crop} s, then {larger} | {ratio:.1f}x |", flush=True)


def report_memory(command: Command, steps: int = 20_000) -> None:
    """With validation, audio output and a checkpoint every 500 steps."""
    print("\nMemory over a long run\n\n| Step | Resident MiB |\n|--:|--:|")
    settings = [f"steps={steps + 100}", "log_every=100", "valid_every=500", "save_every=500"]
    with started(command, "--preset", "tiny", *settings) as (process, lines):
        for line in lines:
            found = re.match(r"step (\d+)/", line)
            if found and int(found[1]) in (1000, steps // 4, steps // 2, 3 * steps // 4, steps):
                status = Path(f"/proc/{process}/status").read_text()
                kib = int(re.findall(r"VmRSS:\s+(\d+)", status)[0])
                print(f"| {found[1]} | {kib / 1024:.1f} |", flush=True)
