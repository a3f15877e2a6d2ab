"""Python loaders of one-second crops at 24 kHz mono. Prints crops per core-second."""

import argparse
import random
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from measure import per_core_second
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset, RandomSampler

RATE = 24_000
BATCH = 4
WARM_UP_BATCHES = 10

Audio = NDArray[np.float32]


def crop_with_librosa(file: Path) -> Audio:
    import librosa  # Here, so that the other loader's memory does not include it.

    audio: Audio = librosa.load(file, sr=RATE, mono=True)[0]
    start = random.randint(0, max(0, len(audio) - RATE))
    return audio[start : start + RATE]


def crop_by_seeking(file: Path) -> Audio:
    with soundfile.SoundFile(file) as source:
        rate = source.samplerate
        source.seek(random.randint(0, max(0, source.frames - rate)))
        audio: Audio = source.read(rate, dtype="float32")
    if audio.ndim == 2:
        # Many times faster than mean() over so short an axis.
        audio = audio @ np.full(audio.shape[1], 1 / audio.shape[1], np.float32)
    if rate != RATE:
        audio = soxr.resample(audio, rate, RATE, "HQ")
    return audio[:RATE]


LOADERS = {"librosa": crop_with_librosa, "seek": crop_by_seeking}


class Crops(Dataset[torch.Tensor]):
    def __init__(self, folder: Path, style: str) -> None:
        self.files = [file for file in sorted(folder.rglob("*")) if is_audio(file)]
        self.crop = LOADERS[style]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        audio = torch.from_numpy(self.crop(self.files[index]))
        return audio if len(audio) == RATE else torch.constant_pad_nd(audio, (0, RATE - len(audio)))


def is_audio(file: Path) -> bool:
    try:
        return file.is_file() and soundfile.info(file).frames > 0
    except soundfile.SoundFileError:
        return False


def crops_per_core_second(crops: Crops, seconds: float) -> float:
    # No worker processes: passing batches between them would only add CPU time.
    sampler = RandomSampler(crops, num_samples=sys.maxsize)
    return per_core_second(
        map(len, DataLoader(crops, BATCH, sampler=sampler)), WARM_UP_BATCHES, seconds
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("style", choices=LOADERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("seconds", type=float)
    arguments = parser.parse_args()

    random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    crops = Crops(arguments.folder, arguments.style)
    if not crops.files:
        parser.error(f"{arguments.folder} holds no audio")
    print(crops_per_core_second(crops, arguments.seconds))


if __name__ == "__main__":
    main()
