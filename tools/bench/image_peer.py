"""rRCM's three views through a torchvision DataLoader. Prints images per core-second."""

import argparse
import random
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from measure import per_core_second
from PIL import Image, ImageFilter
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

BATCH = 16
WARM_UP_BATCHES = 3


def blur_with_pillow(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))


def open_with_pillow(file: Path) -> object:
    return Image.open(file).convert("RGB")


def open_as_tensor(file: Path) -> object:
    return decode_image(str(file), ImageReadMode.RGB)


class Views(Dataset[list[torch.Tensor]]):
    """They stay bytes, as flowrun's do in its data lane."""

    def __init__(self, folder: Path, size: int, style: str) -> None:
        suffixes = (".png", ".jpg", ".jpeg")
        self.files = [file for file in sorted(folder.rglob("*")) if file.suffix.lower() in suffixes]
        pillow = style == "pillow"
        self.open = open_with_pillow if pillow else open_as_tensor
        blur = v2.Lambda(blur_with_pillow) if pillow else v2.GaussianBlur(9, (0.1, 2))
        last = [v2.RandomHorizontalFlip(), *([v2.PILToTensor()] if pillow else [])]
        middle = [v2.Resize(size, v2.InterpolationMode.BICUBIC), v2.CenterCrop(size)]
        self.views: list[Callable[[object], torch.Tensor]] = [v2.Compose([*middle, *last])]
        for blurs, solarizes in [(1, 0), (0.1, 0.2)]:
            changes = [
                v2.RandomResizedCrop(size),
                v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
                v2.RandomGrayscale(0.2),
                v2.RandomApply([blur], blurs),
                v2.RandomSolarize(128, solarizes),
            ]
            self.views.append(v2.Compose([*changes, *last]))

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        image = self.open(self.files[index])
        return [view(image) for view in self.views]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("style", choices=["pillow", "tensors"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("size", type=int)
    parser.add_argument("seconds", type=float)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    views = Views(arguments.folder, arguments.size, arguments.style)
    if not views.files:
        parser.error(f"{arguments.folder} holds no images")
    # No worker processes: passing batches between them would only add CPU time.
    loader = DataLoader(views, BATCH, sampler=RandomSampler(views, num_samples=sys.maxsize))
    print(per_core_second((len(batch[0]) for batch in loader), WARM_UP_BATCHES, arguments.seconds))


if __name__ == "__main__":
    main()
