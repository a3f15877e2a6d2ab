"""Makes recordings, and tells what is in them."""

import csv
import subprocess

import numpy as np
import soundfile

RATE = 16_000


def tone(hz, seconds=0.25, rate=RATE):
    return 0.3 * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)


def sweep(seconds, rate):
    """No two parts of it are alike."""
    time = np.arange(round(seconds * rate)) / rate
    return 0.3 * np.sin(2 * np.pi * (200 + 300 * time) * time)


def record(path, audio, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, rate, **options)
    return path


def read_mono(path):
    return soundfile.read(path, dtype="float32")[0]


def assert_same_audio(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1e-4 * min(1, np.abs(expected).max())


def pitch(audio, rate=RATE):
    return round(np.abs(np.fft.rfft(audio)).argmax() * rate / len(audio))


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, arguments)], check=True)


def skipped(folder):
    """The reasons by file name."""
    table = folder / "skipped.csv"
    rows = csv.DictReader(table.read_text().splitlines()) if table.exists() else []
    return {row["path"].rpartition("/")[2]: row["reason"] for row in rows}
