"""Measures whether prompts steer a JEN-1 demo run: python tools/bench/steering.py runs/jen1-demo

A generated clip counts as the kind whose pitch lies nearest to its spectral centroid, on a
logarithmic scale.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from measure import run

FLOWRUN = Path(__file__).resolve().parents[2] / "build/bin/flowrun"
PITCHES = {"deep bass": 110, "mellow flute": 550, "bright bells": 2000, "hissing cymbal": 7000}


def centroid(clip: Path) -> float:
    samples, rate = soundfile.read(clip)
    power = np.abs(np.fft.rfft(samples - samples.mean())) ** 2
    return float(np.average(np.fft.rfftfreq(len(samples), 1 / rate), weights=power))


def nearest_kind(hertz: float) -> str:
    return min(PITCHES, key=lambda kind: abs(np.log(hertz / PITCHES[kind])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--clips", type=int, default=25, help="for each prompt")
    arguments = parser.parse_args()
    right = 0
    for seed, prompt in enumerate(PITCHES):
        with tempfile.TemporaryDirectory() as folder:
            command = [FLOWRUN, "jen1", "--preset", "demo", "--flow", "generate"]
            command += [f"init={arguments.run}", f"prompt={prompt}", f"seed={seed}"]
            run([*command, f"count={arguments.clips}", f"output={folder}"])
            centroids = [centroid(clip) for clip in Path(folder).glob("*.wav")]
        hits = [nearest_kind(hertz) for hertz in centroids].count(prompt)
        right += hits
        print(f"{prompt}: {hits} of {len(centroids)}, median {np.median(centroids):.0f} Hz")
    print(f"{right / (len(PITCHES) * arguments.clips):.0%} are of the prompted kind")


if __name__ == "__main__":
    main()
