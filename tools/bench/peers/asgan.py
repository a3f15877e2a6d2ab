"""ASGAN on log-mel frames. A step is one turn, of the discriminator or of the generator."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, conv_transpose1d, leaky_relu, softplus
from training import Equalized, Style, Trainer, descend, follow, with_batch_deviation

SLOPE, ROOT_2 = 0.1, math.sqrt(2)
# Each layer's channels, kernel and frames.
LAYERS = [(1024, 5, 12)] * 5 + [(512, 5, 24)] * 4 + [(256, 5, 48)] * 3 + [(128, 5, 96)] * 2


def low_pass(factor: int, cutoff: float) -> Tensor:
    places = torch.arange(-4 * factor, 4 * factor + 1)
    return torch.kaiser_window(len(places), False, 2.5) * cutoff * torch.sinc(places * cutoff)


def down(x: Tensor, taps: Tensor) -> Tensor:
    return conv1d(x, taps.expand(x.shape[1], 1, -1), None, 2, len(taps) // 2, groups=x.shape[1])


class Styled(nn.Module):
    """Modulates its input, which spares a convolution for each item."""

    norm_ema: Tensor

    def __init__(self, a: int, b: int, kernel: int, w_size: int) -> None:
        super().__init__()
        self.affine, self.conv = Equalized(a, w_size, bias=1), Equalized(b, a, kernel)
        self.register_buffer("norm_ema", torch.ones(()))

    def input_gain(self, x: Tensor) -> Tensor:
        if self.training:
            self.norm_ema.lerp_(x.detach().square().mean(), 0.001)
        return self.norm_ema.rsqrt()

    def forward(self, x: Tensor, w: Tensor) -> Any:
        return ROOT_2 * self.conv(x * (self.affine(w) * self.input_gain(x))[:, :, None])


class Layer(Styled):
    def __init__(
        self, a: int, b: int, kernel: int, w_size: int, factor: int, cutoffs: list[float]
    ) -> None:
        super().__init__(a, b, kernel, w_size)
        self.factor, self.up, self.down = (
            factor,
            low_pass(factor, cutoffs[0]),
            low_pass(2, cutoffs[1]),
        )

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        style, stored = self.affine(w), self.conv.weight
        style = style * style.square().mean().rsqrt()
        weight = stored * stored.square().mean((1, 2), keepdim=True).rsqrt()
        demodulation = (style.square() @ weight.square().sum(2).T + 1e-8).rsqrt()
        x = conv1d(
            x * (style * self.input_gain(x))[:, :, None], weight, padding=weight.shape[2] // 2
        )
        bias: Any = self.conv.bias
        x, factor = x * demodulation[:, :, None] + bias[:, None], self.factor
        taps = self.up.expand(x.shape[1], 1, -1)
        x = conv_transpose1d(x, taps, None, factor, 4 * factor, factor - 1, x.shape[1])
        return down(ROOT_2 * leaky_relu(x, SLOPE), self.down)


class Waves(nn.Module):
    freqs: Tensor
    phases: Tensor

    def __init__(self, size: int, w_size: int, frames: int) -> None:
        super().__init__()
        self.frames, self.affine = frames, Equalized(4, w_size)
        self.mlp = Equalized(size, size, bias=None)
        self.register_buffer("freqs", torch.rand(size, 2))
        self.register_buffer("phases", torch.rand(size) - 0.5)

    def forward(self, w: Tensor) -> Any:
        motion = self.affine(w)[:, None]
        cos, sin, x, y = (motion / motion[..., :2].norm(dim=2, keepdim=True)).split(1, 2)
        first, second = self.freqs.T
        along, across = first * cos + second * sin, second * cos - first * sin
        times = ((2 * torch.arange(self.frames) + 1) / self.frames - 1)[:, None]
        amplitudes = (1 - (self.freqs.norm(dim=1) - 2) / (self.frames / 4 - 2)).clamp(0, 1)
        angles = 2 * math.pi * (along * (times - x) - across * y + self.phases)
        return self.mlp(amplitudes * angles.sin()).mT


class Generator(nn.Module):
    def __init__(
        self,
        layers: list[tuple[int, int, int]],
        features: int = 128,
        z_size: int = 512,
        w_size: int = 512,
        waves: int = 512,
    ) -> None:
        super().__init__()
        first, second = (Equalized(w_size, size, rate=0.01) for size in (z_size, w_size))
        self.W = nn.ModuleDict({"fcs": nn.Sequential(first, nn.LeakyReLU(SLOPE), second)})
        width, frames = waves, layers[0][2]
        self.ff, self.preconv = Waves(waves, w_size, frames), Equalized(waves, waves, 1)
        cutoffs = [0.125 * 3.6 ** min(1, n / (len(layers) - 2)) for n in range(len(layers) + 1)]
        self.layers = nn.ModuleList()
        for n, (out, kernel, length) in enumerate(layers):
            self.layers.append(Layer(width, out, kernel, w_size, 2 * length // frames, cutoffs[n:]))
            width, frames = out, length
        self.head = Styled(width, features, 1, w_size)

    def forward(self, z: Tensor) -> Any:
        w = self.W["fcs"](z)
        x = self.preconv(self.ff(w))
        for layer in self.layers:
            x = layer(x, w)
        return self.head(x, w).mT


class Block(nn.Module):
    def __init__(self, a: int, b: int, stride: int) -> None:
        super().__init__()
        self.conv0, self.conv1 = Equalized(a, a, 5), Equalized(b, a, 5)
        self.skip, self.stride, self.taps = Equalized(b, a, 1, bias=None), stride, low_pass(2, 0.5)

    def forward(self, x: Tensor) -> Any:
        inner = leaky_relu(self.conv0(x).clamp(-256, 256), SLOPE)
        outer = leaky_relu(self.conv1(inner, self.stride).clamp(-256, 256), SLOPE)
        return ROOT_2 * (outer + self.skip(down(x, self.taps) if self.stride > 1 else x))


class Discriminator(nn.Module):
    def __init__(
        self,
        features: int = 128,
        frames: int = 96,
        width: int = 512,
        stages: tuple[int, ...] = (3, 3, 3, 3),
    ) -> None:
        super().__init__()
        strides = [1 if place else 2 for count in stages for place in range(count)][1:]
        self.layers = nn.Sequential(
            *(Block(width if n else features, width, stride) for n, stride in enumerate(strides))
        )
        conv = Equalized(width, width + 1, 5, fan_in=5 * width)
        dense = Equalized(width, width * math.ceil(frames / math.prod(strides)))
        self.head = nn.ModuleDict({"conv": conv, "fc": dense, "out": Equalized(1, width)})

    def forward(self, features: Tensor) -> Any:
        conv, dense, score = self.head.values()
        x = conv(with_batch_deviation(self.layers(features.mT))).clamp(-256, 256)
        return score(ROOT_2 * leaky_relu(dense(ROOT_2 * leaky_relu(x, SLOPE).flatten(1)), SLOPE))


def trainer(style: Style) -> Trainer:
    g, d = Generator(LAYERS), Discriminator()
    average = copy.deepcopy(g)
    g_adam, d_adam = (
        style.adamw(it.parameters(), lr=lr, betas=(0.0, 0.99), weight_decay=0)
        for it, lr in ((g, 2e-3), (d, 2e-4))
    )
    generate, judge = style.network(g), style.network(d)

    def step(index: int) -> None:
        d_turn = index % 2 == 0
        d.requires_grad_(d_turn)
        with torch.set_grad_enabled(not d_turn):
            fake = generate(torch.randn(16, 512))
        if d_turn:
            loss = softplus(judge(fake)) + softplus(-judge(torch.randn(16, 96, 128)))
            descend(loss.mean(), d_adam, 10)
        else:
            descend(softplus(-judge(fake)).mean(), g_adam, 10)
            follow(average, g, 0.999)

    return Trainer({"g": g, "d": d}, step)
