"""DeepPrivacy2 for faces of 256 x 256."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d, instance_norm, leaky_relu, pad, softplus
from training import Equalized, Style, Trainer, descend, follow, with_batch_deviation


def activated(x: Tensor) -> Tensor:
    return leaky_relu(x, 0.2) * 1.4142135623730951


def blurred(x: Tensor, padding: int, gain: float = 1) -> Tensor:
    taps = torch.tensor([1.0, 3, 3, 1])
    kernel = (taps.outer(taps) * (gain / 64)).expand(x.shape[1], 1, 4, 4)
    return conv2d(pad(x, [padding] * 4), kernel, groups=x.shape[1])


class Conv(Equalized):
    """`way` is "up", "down" or empty. With a `style` width, a style modulates its input."""

    def __init__(
        self,
        a: int,
        b: int,
        kernel: int = 3,
        way: str = "",
        gain: float = 1,
        *,
        style: int = 0,
        bias: bool = True,
        activates: bool = True,
        normalizes: bool = False,
        clamps: bool = True,
    ) -> None:
        super().__init__(b, a, kernel, kernel, bias=0 if bias else None)
        self.way, self.out_gain, self.style = way, gain, style
        self.activates, self.normalizes, self.clamps = activates, normalizes, clamps
        if style:
            self.affine, self.affine_beta = Equalized(a, style, bias=1), Equalized(a, style)

    def convolve(self, x: Tensor) -> Tensor:
        weight, reach = self.weight * self.gain, self.weight.shape[3] // 2
        if self.way == "down":
            return conv2d(blurred(x, 1 + reach), weight, stride=2)
        if self.way == "up" and reach == 0:  # Cheapest at the low resolution.
            zeros = pad(conv2d(x, weight)[:, :, :, None, :, None], (0, 1, 0, 0, 0, 1))
            return blurred(zeros.flatten(4).flatten(2, 3)[:, :, :-1, :-1], 2, 4)
        if self.way == "up":
            return blurred(conv_transpose2d(x, weight.transpose(0, 1), stride=2), 1, 4)
        return conv2d(x, weight, padding=reach)

    def forward(self, x: Tensor, w: Any = None) -> Tensor:
        if self.style:
            x = x * self.affine(w)[:, :, None, None] + self.affine_beta(w)[:, :, None, None]
        x = self.convolve(x)
        x = instance_norm(x) if self.normalizes else x
        x = x if self.bias is None else x + self.bias[:, None, None]
        gain = self.out_gain * (2**0.5 if self.activates else 1)
        x = (leaky_relu(x, 0.2) if self.activates else x) * gain
        return x.clamp(-256 * self.out_gain, 256 * self.out_gain) if self.clamps else x


class Block(nn.Module):
    def __init__(
        self, a: int, b: int, way: str, gain: float, linear_skip: bool, **more: Any
    ) -> None:
        super().__init__()
        self.conv0 = Conv(a, b, 3, way if way == "down" else "", **more)
        self.conv1 = Conv(b, b, 3, way if way == "up" else "", gain, **more)
        self.skip = Conv(a, b, 1, way, gain, bias=False, activates=not linear_skip, clamps=False)

    def forward(self, x: Tensor, w: Any = None) -> Any:
        return self.skip(x) + self.conv1(self.conv0(x, w), w)


def down_path(widths: list[int], linear_skip: bool) -> nn.ModuleList:
    return nn.ModuleList(
        Block(widths[level], widths[level + 1], "down" if level else "", 0.5**0.5, linear_skip)
        for level in range(len(widths) - 1)
    )


class Generator(nn.Module):
    def __init__(self, widths: list[int], z_size: int = 512, w_size: int = 512) -> None:
        super().__init__()
        mapping = [Equalized(w_size, size, rate=0.01) for size in (z_size, w_size)]
        self.style_net = nn.ModuleDict({"fc0": mapping[0], "fc1": mapping[1]})
        self.from_rgb = Conv(4, widths[0], 1, clamps=False)
        self.encoder, self.decoder = down_path(widths, linear_skip=True), nn.ModuleList()
        for block, level in enumerate(reversed(range(len(widths) - 1))):
            a, b, way, gain = widths[level + 1], widths[level], "up" if level else "", 3**-0.5
            self.decoder.append(Block(a, b, way, gain, True, style=w_size, normalizes=True))
            if block > 0:
                self.add_module(f"unet_block{block}", Conv(a, a, 1, "", gain, normalizes=True))
        self.to_rgb = Conv(widths[0], 3, 1, activates=False)

    def forward(self, z: Tensor, condition: Tensor, mask: Tensor) -> Any:
        w = z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt()
        for layer in self.style_net.values():
            w = activated(layer(w))
        x, encoded = self.from_rgb(torch.cat([condition, mask], 1)), []
        for block in self.encoder:
            x = block(x)
            encoded.append(x)
        for index, block in enumerate(self.decoder):
            link = getattr(self, f"unet_block{index}")(encoded[-1 - index]) if index else 0
            x = block(x + link, w)
        return condition * mask + (1 - mask) * self.to_rgb(x)


class Discriminator(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        first, last = widths[0], widths[-1]
        self.from_rgb = nn.ModuleDict({"conv0": Conv(7, first), "conv1": Conv(first, first)})
        self.layers = down_path(widths, linear_skip=False)
        self.output_layer = nn.ModuleDict(
            {
                "conv": Conv(last + 1, last),
                "fc": Equalized(last, 16 * last),
                "out": Equalized(1, last),
            }
        )

    def forward(self, image: Tensor, condition: Tensor, mask: Tensor) -> Any:
        x = torch.cat([image, condition, mask], 1)
        for layer in (*self.from_rgb.values(), *self.layers):
            x = layer(x)
        conv, dense, score = self.output_layer.values()
        return score(activated(dense(conv(with_batch_deviation(x)).flatten(1))))


def trainer(style: Style) -> Trainer:
    g = Generator([64, 128, 256, 512, 512, 512, 512])
    d = Discriminator([80, 160, 320, 640, 640, 640, 640, 640])
    average = copy.deepcopy(g)
    g_adam, d_adam = (
        style.adamw(it.parameters(), lr=2e-3, betas=(0.0, 0.99), weight_decay=0) for it in (g, d)
    )
    fill, judge = style.network(g), style.network(d)

    def step(index: int) -> None:
        image, mask = torch.rand(1, 3, 256, 256), (torch.rand(1, 1, 256, 256) < 0.7).float()
        given = (image * mask, mask)
        with torch.no_grad():
            fake = fill(torch.randn(1, 512), *given)
        penalizes = index % 16 == 0
        on_real = (d if penalizes else judge)(image.requires_grad_(penalizes), *given)
        loss = softplus(-on_real) + softplus(judge(fake, *given)) + 1e-3 * on_real.square()
        if penalizes:
            loss = (
                loss + 8 * torch.autograd.grad(on_real, image, create_graph=True)[0].square().sum()
            )
        descend(loss.mean(), d_adam)
        d.requires_grad_(False)
        descend(softplus(-judge(fill(torch.randn(1, 512), *given), *given)).mean(), g_adam)
        d.requires_grad_(True)
        follow(average, g, 0.998)

    return Trainer({"g": g, "d": d}, step)
