"""HiFi-GAN at 16 kHz."""

from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, l1_loss, leaky_relu, pad
from torch.nn.utils import spectral_norm, weight_norm
from training import Style, Trainer, descend

Verdict = list[list[Tensor]]  # Each network's features, which end in its logits.


def conv(a: int, b: int, kernel: int, dilation: int = 1) -> nn.Module:
    return weight_norm(nn.Conv1d(a, b, kernel, 1, kernel // 2 * dilation, dilation))


class ResidualBlock(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.convs1 = nn.ModuleList(conv(width, width, kernel, step) for step in (1, 3, 5))
        self.convs2 = nn.ModuleList(conv(width, width, kernel) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        for first, second in zip(self.convs1, self.convs2, strict=True):
            x = x + second(leaky_relu(first(leaky_relu(x, 0.1)), 0.1))
        return x


class Vocoder(nn.Module):
    def __init__(self, features: int = 128, width: int = 512) -> None:
        super().__init__()
        self.conv_pre = conv(features, width, 7)
        self.ups, self.resblocks = nn.ModuleList(), nn.ModuleList()
        for ratio in (10, 4, 2, 2):
            up = nn.ConvTranspose1d(width, width // 2, 2 * ratio, ratio, ratio // 2)
            self.ups.append(weight_norm(up))
            width //= 2
            self.resblocks.extend(ResidualBlock(width, kernel) for kernel in (3, 7, 11))
        self.conv_post = conv(width, 1, 7)

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv_pre(x)
        for stage, up in enumerate(self.ups):
            x = up(leaky_relu(x, 0.1))
            a, b, c = (self.resblocks[3 * stage + index](x) for index in range(3))
            x = (a + b + c) / 3
        return torch.tanh(self.conv_post(leaky_relu(x)))


class Network(nn.Module):
    def __init__(self, layers: list[Any]) -> None:
        super().__init__()
        self.convs, self.conv_post = nn.ModuleList(layers[:-1]), layers[-1]

    def forward(self, x: Tensor) -> list[Tensor]:
        features = []
        for layer in self.convs:
            x = leaky_relu(layer(x), 0.1)
            features.append(x)
        return [*features, self.conv_post(x)]


class PeriodCritic(nn.Module):
    PERIODS = (2, 3, 5, 7, 11)

    def __init__(self, channels: tuple[int, ...] = (32, 128, 512, 1024, 1024)) -> None:
        super().__init__()
        widths = pairwise((1, *channels, 1))
        shapes = list(zip(widths, (5, 5, 5, 5, 5, 3), (3, 3, 3, 3, 1, 1), strict=True))
        self.discriminators = nn.ModuleList(
            Network(
                [weight_norm(nn.Conv2d(*ab, (k, 1), (s, 1), (k // 2, 0))) for ab, k, s in shapes]
            )
            for _ in self.PERIODS
        )

    def forward(self, x: Tensor) -> Verdict:
        return [
            network(pad(x, (0, -x.shape[2] % period), "reflect").view(len(x), 1, -1, period))
            for period, network in zip(self.PERIODS, self.discriminators, strict=True)
        ]


class ScaleCritic(nn.Module):
    def __init__(self, channels: tuple[int, ...] = (128, 128, 256, 512, 1024, 1024, 1024)) -> None:
        super().__init__()
        widths = pairwise((1, *channels, 1))
        kernels, strides = (15, 41, 41, 41, 41, 41, 5, 3), (1, 2, 2, 4, 4, 1, 1, 1)
        shapes = list(zip(widths, kernels, strides, (1, 4, 16, 16, 16, 16, 1, 1), strict=True))
        norms: list[Any] = [spectral_norm, weight_norm, weight_norm]
        self.discriminators = nn.ModuleList(
            Network([norm(nn.Conv1d(*ab, k, s, k // 2, groups=g)) for ab, k, s, g in shapes])
            for norm in norms
        )

    def forward(self, x: Tensor) -> Verdict:
        verdict = []
        for scale, network in enumerate(self.discriminators):
            x = avg_pool1d(x, 4, 2, 2) if scale > 0 else x
            verdict.append(network(x))
        return verdict


def trainer(style: Style) -> Trainer:
    from torchaudio.transforms import MelSpectrogram

    vocoder, critics = Vocoder(), nn.ModuleList([PeriodCritic(), ScaleCritic()])
    g, d = (style.adamw(it.parameters(), lr=2e-4, betas=(0.8, 0.99)) for it in (vocoder, critics))
    vocode, periods, scales = style.network(vocoder), style.network(critics[0]), critics[1]
    # The first scale stays as it is: compiled, its spectral norm overwrites what backward needs.
    if style.tuned:
        for network in cast(ScaleCritic, scales).discriminators[1:]:
            network.compile()
    mel = MelSpectrogram(16_000, 1024, hop_length=160, n_mels=128, power=1, center=False)

    def log_mel(audio: Tensor) -> Any:
        return mel(pad(audio, (432, 432), "reflect"))[:, 0].clamp_min(1e-5).log()

    def judge(real: Tensor, fake: Tensor) -> list[tuple[list[Tensor], list[Tensor]]]:
        return list(zip(periods(real) + scales(real), periods(fake) + scales(fake), strict=True))

    def step(_: int) -> None:
        real = 0.1 * torch.randn(2, 1, 8320)
        features = log_mel(real)
        fake = vocode(features)
        pairs = judge(real, fake.detach())
        descend(sum((1 - a[-1]).square().mean() + b[-1].square().mean() for a, b in pairs), d)
        critics.requires_grad_(False)
        loss = 45 * l1_loss(log_mel(fake), features)
        for a, b in judge(real, fake):
            loss = loss + (1 - b[-1]).square().mean() + 2 * sum(map(l1_loss, a, b))
        descend(loss, g)
        critics.requires_grad_(True)

    return Trainer({"vocoder": vocoder, "mpd": critics[0], "msd": critics[1]}, step)
