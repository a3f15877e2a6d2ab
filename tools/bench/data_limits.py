"""Measures how the data lane scales: large manifests, and crops from one-hour files.

usage: python3 tools/bench/data_limits.py [manifests | crops] [--flowrun PROGRAM]
"""

import argparse
import json
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import describe_hardware, run

GRAPH = """format = 1
[flow.load]
steps = 1_000_000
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


def load(flowrun: Path, folder: Path, *settings: str) -> tuple[str, float]:
    graph = folder / "load.toml"
    graph.write_text(GRAPH)
    common = ["--serial", "--threads", 1, "--device", "cpu", "--out", folder / "out"]
    return run([flowrun, graph, *settings, *common])


def milliseconds_a_crop(flowrun: Path, folder: Path, *settings: str) -> float:
    output, _ = load(flowrun, folder, *settings, "--benchmark=data")
    return 1000 / float(re.findall(r"(\d+) items per core-second", output)[0])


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
            started = time.perf_counter()
            _, peak = load(flowrun, folder, *settings, "flow.load.steps=1")
            seconds = time.perf_counter() - started
            print(f"| {form} | {rows:,} | {seconds:.2f} | {peak:.0f} |", flush=True)


def measure_crops(flowrun: Path, folder: Path) -> None:
    print("\n| format | ms a crop, at the start | anywhere in the hour |\n|---|--:|--:|")
    for form in ("wav", "flac", "mp3", "ogg"):
        file = folder / f"hour.{form}"
        make_noise(file, 3600)
        start, anywhere = (
            milliseconds_a_crop(flowrun, folder, f"load.files.path={file}", f"load.audio.crop={at}")
            for at in ("start", "random")
        )
        print(f"| {form} | {start:.2f} | {anywhere:.2f} |", flush=True)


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
