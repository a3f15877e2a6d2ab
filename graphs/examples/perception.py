"""Pretrained networks for scoring images from -1 to 1. Each fetches its weights when first used."""

from importlib import import_module

import torch
from torch import Tensor, nn


class Inception(nn.Module):
    """The 2048 features of FID. Needs the package torch-fidelity."""

    def __init__(self) -> None:
        super().__init__()
        extractor = import_module("torch_fidelity.feature_extractor_inceptionv3")
        self.net = extractor.FeatureExtractorInceptionV3("inception-v3-compat", ["2048"])

    def forward(self, image: Tensor) -> Tensor:
        features: Tensor = self.net(((image + 1) * 127.5).round().to(torch.uint8))[0]
        return features


class Lpips(nn.Module):
    """LPIPS v0.1 on VGG16, one distance for each pair. Needs the package lpips."""

    def __init__(self) -> None:
        super().__init__()
        self.net = import_module("lpips").LPIPS(net="vgg", verbose=False)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        distances: Tensor = self.net(a, b)
        return distances.flatten()


class Clip(nn.Module):
    """The 512 features of FID-CLIP. Needs the package transformers."""

    def __init__(self, name: str = "openai/clip-vit-base-patch32") -> None:
        super().__init__()
        self.net = import_module("transformers").CLIPVisionModelWithProjection.from_pretrained(name)

    def forward(self, image: Tensor) -> Tensor:
        mean = image.new_tensor([0.48145466, 0.4578275, 0.40821073]).view(3, 1, 1)
        deviation = image.new_tensor([0.26862954, 0.26130258, 0.27577711]).view(3, 1, 1)
        resized = nn.functional.interpolate((image + 1) / 2, (224, 224), mode="bicubic")
        features: Tensor = self.net(pixel_values=(resized - mean) / deviation).image_embeds
        return features
