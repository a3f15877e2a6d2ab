"""Trains the preset `speech` without some speakers, and scores it beside Opus on those.

The folder above a file names its speaker. A run that is in the folder already goes on, or is scored
as it is.
"""

import csv
import json
import random
import subprocess
from collections import Counter
from pathlib import Path
from statistics import mean

import soundfile
import soxr
from engine import Command
from measure import run

RATE = 16_000
OPUS_KBPS = (6, 7, 12)  # It takes less than it is asked for.
METRICS = ("kbps", "mel_distance", "stft_distance", "stoi", "estoi", "pesq")
SPEAKERS = {"test": 15, "dev": 10}  # The preset's settings were chosen on `dev`.


def split_by_speaker(data: Path, folder: Path) -> None:
    """Holds out speakers who have one file, which leaves the most to train on."""
    files = sorted(data.resolve().rglob("*.flac"))
    counts = Counter(file.parent.name for file in files)
    rare = sorted(speaker for speaker, count in counts.items() if count == 1)
    if len(rare) < sum(SPEAKERS.values()):
        raise SystemExit(f"bench: {data} has too few speakers with one FLAC file each")
    random.Random(0).shuffle(rare)
    parts = dict(zip(rare, Counter(SPEAKERS).elements(), strict=False))
    for file in files:
        link = folder / parts.get(file.parent.name, "train") / file.name
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.symlink_to(file)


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
    packed.unlink()
    return 8 * sum(int(packet["size"]) for packet in packets) * RATE / len(audio) / 1000


def summary_of(folder: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((folder / "summary.csv").read_text().splitlines()))


def score_opus(score: list[str], folder: Path, kbps: int) -> dict[str, str]:
    decoded, scores = folder / f"opus-{kbps}", folder / f"scores-opus-{kbps}"
    decoded.mkdir(exist_ok=True)
    sources = sorted((folder / "test").iterdir())
    rates = [through_opus(source, decoded / f"{source.stem}.wav", kbps) for source in sources]
    run([*score, f"against={decoded}", f"output={scores}"])
    return summary_of(scores)[0] | {"bandwidth": str(kbps), "kbps": str(mean(rates))}


def compare_quality(command: Command, data: Path, folder: Path) -> None:
    split_by_speaker(data, folder)
    recipe, weights = [*command, "--preset", "speech"], folder / "flowrun"
    run([*recipe, f"data={folder / 'train'}", f"valid_data={folder / 'dev'}", "--out", weights])
    score = [*recipe, "--flow", "score", "--overwrite", f"input={folder / 'test'}"]
    run([*score, f"init={weights}", f"output={folder / 'scores'}"])
    rows = [("flowrun", row) for row in summary_of(folder / "scores")]
    rows += [("Opus", score_opus(score, folder, kbps)) for kbps in OPUS_KBPS]
    print(f"\n| | {' | '.join(METRICS)} |\n|---|{'--:|' * len(METRICS)}")
    for name, row in sorted(rows, key=lambda pair: float(pair[1]["bandwidth"])):
        print(f"| {name} | {' | '.join(f'{float(row[metric]):.3f}' for metric in METRICS)} |")
