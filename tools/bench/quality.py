"""Trains the `speech` preset in flowrun and in PyTorch for the same time; scores them and Opus.

Each gets as many steps as it takes in that time, by a short trial. Weights that are in the folder
already are scored as they are.
"""

import csv
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean

import soundfile
import soxr
from engine import Command
from measure import run

HERE = Path(__file__).resolve().parent
RATE, BANDWIDTHS = 24_000, (6, 12)
METRICS = ("kbps", "si_snr", "mel_distance", "stft_distance", "stoi")
# flowrun gives up a few steps, which pay for its validations and checkpoints.
FLOWRUN_SHARE = 0.96


def flowrun_pace(recipe: list[str], folder: Path) -> float:
    run([*recipe, "steps=250", "log_every=50", "--out", folder / "trial"])
    lines = map(json.loads, (folder / "trial/metrics.jsonl").read_text().splitlines())
    return float(mean(line["time/step_s"] for line in lines if "time/step_s" in line))


def list_split(data: Path, folder: Path, flow: str) -> Path:
    rows = (folder / f"trial/index/{flow}.tsv").read_text().splitlines()
    names = [row.split("\t")[0] for row in rows]
    (folder / f"{flow}.txt").write_text("".join(f"{data.resolve() / name}\n" for name in names))
    return folder / f"{flow}.txt"


def timed(name: str, steps: int, command: list[object]) -> None:
    print(f"{name}: {steps} steps", flush=True)
    began = time.perf_counter()
    run(command)
    print(f"{name} took {(time.perf_counter() - began) / 60:.1f} minutes", flush=True)


def train_both(command: Command, data: Path, folder: Path, seconds: float, threads: int) -> None:
    recipe = [*command, "--preset", "speech", f"data={data}"]
    ours = int(FLOWRUN_SHARE * seconds / flowrun_pace(recipe, folder))
    peer = [sys.executable, HERE / "train_peer.py", list_split(data, folder, "train")]
    theirs = int(seconds / float(run([*peer, folder / "trial.safetensors", 120, threads])[0])) + 1
    timed("flowrun", ours, [*recipe, f"steps={ours}", "--out", folder / "flowrun"])
    timed("PyTorch", theirs, [*peer, folder / "pytorch.safetensors", theirs, threads])


def through_opus(source: Path, target: Path, kbps: int) -> float:
    """Returns the real bit rate of the packets, without the container."""
    audio, rate = soundfile.read(source, dtype="float32")
    audio = soxr.resample(audio, rate, RATE)
    soundfile.write(target, audio, RATE, "FLOAT")
    packed = target.with_suffix(".opus")
    ffmpeg = ["ffmpeg", "-nostdin", "-y", "-loglevel", "error"]
    run([*ffmpeg, "-i", target, "-c:a", "libopus", "-b:a", f"{kbps}k", packed])
    run([*ffmpeg, "-c:a", "libopus", "-i", packed, "-c:a", "pcm_f32le", target])
    decoded, rate = soundfile.read(target, dtype="float32")
    soundfile.write(target, soxr.resample(decoded, rate, RATE)[: len(audio)], RATE, "FLOAT")
    probe = ["ffprobe", "-v", "error", "-show_entries", "packet=size", "-of", "json", str(packed)]
    packets = json.loads(subprocess.check_output(probe))["packets"]
    return 8 * sum(int(packet["size"]) for packet in packets) * RATE / len(audio) / 1000


def summary_of(folder: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((folder / "summary.csv").read_text().splitlines()))


def score_opus(command: Command, files: Path, folder: Path, kbps: int) -> dict[str, str]:
    sources, decoded = folder / "held-out", folder / f"opus-{kbps}"
    rates = []
    for made in (sources, decoded):
        made.mkdir(exist_ok=True)
    for source in map(Path, files.read_text().splitlines()):
        (sources / source.name).write_bytes(source.read_bytes())
        rates.append(through_opus(source, decoded / f"{source.name}.wav", kbps))
    places = [f"input={sources}", f"decoded={decoded}", f"output={decoded}"]
    run([command[0], HERE / "score_pairs.toml", *places])
    return summary_of(decoded)[0] | {"bandwidth": str(kbps), "kbps": str(mean(rates))}


def compare_quality(command: Command, data: Path, folder: Path, minutes: int, threads: int) -> None:
    weights = {"flowrun": folder / "flowrun", "PyTorch": folder / "pytorch.safetensors"}
    if not all(place.exists() for place in weights.values()):
        train_both(command, data, folder, 60 * minutes, threads)
    held_out = list_split(data, folder, "valid")
    rows = []
    for name, place in weights.items():
        scores = folder / f"scores-{name}"
        places = [f"init={place}", f"input={held_out}", f"output={scores}"]
        run([*command, "--preset", "speech", "--flow", "score", *places])
        rows += [(name, row) for row in summary_of(scores)]
    rows += [("Opus", score_opus(command, held_out, folder, kbps)) for kbps in BANDWIDTHS]
    print(f"\n| | {' | '.join(METRICS)} |\n|---|{'--:|' * len(METRICS)}")
    for name, row in sorted(rows, key=lambda pair: float(pair[1]["bandwidth"])):
        print(f"| {name} | {' | '.join(f'{float(row[metric]):.3f}' for metric in METRICS)} |")
