"""Codes audio with a codec of transformers, or makes a full-size one with random weights."""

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

MODELS: dict[str, Any] = {
    "mono": lambda: library.EncodecModel(library.EncodecConfig()),
    "stereo": lambda: library.EncodecModel(library.EncodecConfig(**STEREO)),
    "dac": lambda: library.DacModel(library.DacConfig(sampling_rate=44_100)),
    "mimi": lambda: library.MimiModel(library.MimiConfig()),
}
# What each type is asked for, as coding.py asks flowrun.
BANDWIDTHS: dict[str, Any] = {
    "encodec": {"bandwidth": 6.0},
    "dac": {},
    "mimi": {"num_quantizers": 8},
}


def make(folder: Path, name: str, seconds: int) -> None:
    """Also writes noise for it to code: speed does not depend on the signal."""
    model = MODELS[name]()
    for key, buffer in model.named_buffers():
        if key.endswith((".embed", ".embed_sum")):
            buffer.normal_(std=0.1)
    model.save_pretrained(folder)
    rate = model.config.sampling_rate
    noise = 0.1 * torch.randn(seconds * rate, getattr(model.config, "audio_channels", 1))
    soundfile.write(folder / "in.wav", noise.numpy(), rate)


def reconstruct(folder: Path) -> float:
    """The seconds that encoding and decoding take, after a warm-up, without loading and saving."""
    model = library.AutoModel.from_pretrained(folder)
    bandwidth = BANDWIDTHS[model.config.model_type]
    audio, rate = soundfile.read(folder / "in.wav", dtype="float32", always_2d=True)
    batch = torch.from_numpy(audio.T.copy())[None]
    with torch.inference_mode():
        model(batch[..., :rate], **bandwidth)
        began = time.perf_counter()
        model(batch, **bandwidth)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("--make", choices=MODELS)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    if arguments.make:
        make(arguments.folder, arguments.make, arguments.seconds)
    else:
        print(reconstruct(arguments.folder))


if __name__ == "__main__":
    main()
