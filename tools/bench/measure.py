"""Runs contenders in turn, each in a process of its own, and tabulates the results."""

import os
import platform
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Result:
    samples: list[float]
    peak_mib: float


Contender = Callable[[], Result]


def run(command: Sequence[object]) -> tuple[str, float]:
    """A command's standard output and peak resident memory in MiB. Exits if it fails."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(words, stdout=output, stderr=errors) as process:
            _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        errors.seek(0)
        if status != 0:
            sys.exit(f"{errors.read()}bench: this failed: {shlex.join(words)}")
        return output.read(), usage.ru_maxrss / 1024


def per_core_second(batch_sizes: Iterator[int], warm_up: int, seconds: float) -> float:
    """How many items a loader in this process yields for each second of CPU time."""
    for _ in range(warm_up):
        next(batch_sizes)
    count = 0
    start = time.process_time()
    while (elapsed := time.process_time() - start) < seconds:
        count += next(batch_sizes)
    return count / elapsed


def alternate(contenders: Mapping[str, Contender], rounds: int) -> dict[str, Result]:
    """Taking turns spreads any drift in the machine's speed over all contenders."""
    totals = {name: Result([], 0) for name in contenders}
    for turn in range(1, rounds + 1):
        for name, contender in contenders.items():
            result = contender()
            totals[name].samples += result.samples
            totals[name].peak_mib = max(totals[name].peak_mib, result.peak_mib)
            median = statistics.median(result.samples)
            print(f"round {turn} of {rounds}, {name}: {median:.4g}", file=sys.stderr)
    return totals


def table(results: Mapping[str, Result], unit: str, *, higher_is_faster: bool) -> str:
    """A Markdown table in which every row is compared with flowrun's."""
    ours = results["flowrun"]
    lines = [
        f"| | {unit}, median | range | flowrun's speed-up | peak MiB | flowrun's share of that |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for name, result in results.items():
        median = statistics.median(result.samples)
        ratio = statistics.median(ours.samples) / median
        lines.append(
            f"| {name} | {median:.4g} | {min(result.samples):.4g} to {max(result.samples):.4g} "
            f"| {ratio if higher_is_faster else 1 / ratio:.2f}x "
            f"| {result.peak_mib:.0f} | {ours.peak_mib / result.peak_mib:.0%} |"
        )
    return "\n".join(lines)


def share_of_peak(counter: Sequence[object], ours: Result, threads: int) -> str:
    """`counter` is a script, with its arguments, that prints a step's GFLOP."""
    work = float(run([sys.executable, *counter])[0])
    peak = float(run([sys.executable, Path(__file__).with_name("peak.py"), threads])[0])
    share = work / statistics.median(ours.samples) / peak
    return f"\nA step is {work:.0f} GFLOP; flowrun does {share:.0%} of {peak:.0f} GFLOP a second."


def describe_hardware() -> str:
    fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in fields}
    vectors = [flag for flag in ("avx2", "avx512f") if flag in cpu.get("flags", "").split()]
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = len(os.sched_getaffinity(0))
    name = cpu.get("model name", platform.machine())
    return ", ".join([name, *vectors, f"{cores} of {os.cpu_count()} cores", f"{memory:.0f} GiB"])
