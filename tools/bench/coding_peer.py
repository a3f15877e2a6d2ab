"""Codes audio with transformers' EncodecModel, or makes a full-size one with random weights."""

import argparse
import time
from pathlib import Path
from typing import Any

import soundfile
import torch
import transformers

STEREO = {
    "sampling_rate": 48_000,
    "audio_channels": 2,
    "target_bandwidths": [3.0, 6.0, 12.0, 24.0],
    "normalize": True,
    "chunk_length_s": 1.0,
    "overlap": 0.01,
    "norm_type": "time_group_norm",
    "use_causal_conv": False,
}
library: Any = transformers  # It loads its classes lazily, and they are only partly typed.


def make(folder: Path, stereo: bool, seconds: int) -> None:
    """Also writes noise for it to code: speed does not depend on the signal."""
    model = library.EncodecModel(library.EncodecConfig(**(STEREO if stereo else {})))
    for layer in model.quantizer.layers:
        layer.codebook.embed.normal_(std=0.1)
    model.save_pretrained(folder)
    rate = model.config.sampling_rate
    noise = 0.1 * torch.randn(seconds * rate, model.config.audio_channels)
    soundfile.write(folder / "in.wav", noise.numpy(), rate)


def reconstruct(folder: Path) -> float:
    """The seconds that encoding and decoding take, after a warm-up, without loading and saving."""
    model = library.EncodecModel.from_pretrained(folder)
    audio, rate = soundfile.read(folder / "in.wav", dtype="float32", always_2d=True)
    batch = torch.from_numpy(audio.T.copy())[None]
    with torch.inference_mode():
        model(batch[..., :rate], bandwidth=6.0)
        began = time.perf_counter()
        model(batch, bandwidth=6.0)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("--make", choices=["mono", "stereo"])
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    if arguments.make:
        make(arguments.folder, arguments.make == "stereo", arguments.seconds)
    else:
        print(reconstruct(arguments.folder))


if __name__ == "__main__":
    main()
