"""Measures how the data lane scales: large manifests, and crops from one-hour files.

usage: python3 tools/bench/data_limits.py [manifests | crops] [--flowrun PROGRAM]
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import describe_hardware, run

GRAPH = """format = 1
[flow.load]
[load.files]
type = "files"
path = "builtin:audio"
[load.audio]
type = "load_audio"
in = "files"
seconds = 1
[load.data]
type = "batch"
in.audio = "audio"
size = 1
[load.listen]
type = "write_audio"
in = "data.audio"
when = "step == 0"
"""
ROW_FORMS: dict[str, tuple[str, Callable[[str], str]]] = {
    "txt": ("", lambda path: path),
    "csv": ("path,label,seconds\n", lambda path: f"{path},reading,12.5"),
    "jsonl": (
        "",
        lambda path: json.dumps(
            {"path": path, "duration": 12.5, "sample_rate": 16000}
            | dict.fromkeys(["amplitude", "weight", "info_path"])
        ),
    ),
}


def load(flowrun: Path, folder: Path, *settings: str) -> tuple[float, float, float]:
    """Wall-clock seconds, core-seconds and peak MiB of one run."""

    def core_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    graph = folder / "load.toml"
    graph.write_text(GRAPH)
    started, used = time.perf_counter(), core_seconds()
    common = ["--serial", "--threads", 1, "--device", "cpu", "--out", folder / "out"]
    _, peak = run([flowrun, graph, *settings, *common])
    return time.perf_counter() - started, core_seconds() - used, peak


def make_noise(file: Path, seconds: int) -> None:
    source = f"anoisesrc=duration={seconds}:color=pink:sample_rate=16000:amplitude=0.3:seed=1"
    run(["ffmpeg", "-nostdin", "-f", "lavfi", "-i", source, file])


def measure_manifests(flowrun: Path, folder: Path) -> None:
    make_noise(folder / "0.wav", 1)
    print("\n| manifest | rows | seconds to finish one step | peak MiB |\n|---|--:|--:|--:|")
    for form, (header, row) in ROW_FORMS.items():
        for rows in (1, 100_000, 1_000_000):
            manifest = folder / f"manifest.{form}"
            with manifest.open("w") as file:
                file.write(header + row("0.wav") + "\n")
                for i in range(1, rows):
                    # Out of order, and 60 bytes long.
                    key = i * 7919 % 1_000_003
                    path = f"corpus/train/speaker-{key % 5000:04}/utterance-{key:019}.flac"
                    file.write(row(path) + "\n")
            settings = [f"load.files.path={manifest}", "load.files.shuffle=false"]
            seconds, _, peak = load(flowrun, folder, *settings, "flow.load.steps=1")
            print(f"| {form} | {rows:,} | {seconds:.2f} | {peak:.0f} |", flush=True)


def measure_crops(flowrun: Path, folder: Path) -> None:
    few, many = 50, 1050
    print("\n| format | ms a crop, at the start | anywhere in the hour |\n|---|--:|--:|")
    for form in ("wav", "flac", "mp3", "ogg"):
        file = folder / f"hour.{form}"
        make_noise(file, 3600)
        costs = []
        for crop in ("start", "random"):
            settings = [f"load.files.path={file}", f"load.audio.crop={crop}"]
            used = [load(flowrun, folder, *settings, f"flow.load.steps={n}")[1] for n in (few, many)]
            costs.append(1000 * (used[1] - used[0]) / (many - few))
        print(f"| {form} | {costs[0]:.2f} | {costs[1]:.2f} |", flush=True)


def main() -> None:
    root = Path(__file__).resolve().parents[2]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", choices=["all", "manifests", "crops"], default="all")
    parser.add_argument("--flowrun", type=Path, default=root / "build/bin/flowrun")
    arguments = parser.parse_args()
    print(describe_hardware())
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what != "crops":
            measure_manifests(arguments.flowrun, Path(folder))
        if arguments.what != "manifests":
            measure_crops(arguments.flowrun, Path(folder))


if __name__ == "__main__":
    main()
