"""JEN-1's U-Net, on stored latents of 10 s and stored captions."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, mse_loss, pad, scaled_dot_product_attention, silu
from training import Style, Trainer, descend


class Guide(NamedTuple):
    time: Tensor
    tokens: Tensor
    mask: Tensor
    causal: bool


class Conv(nn.Module):
    def __init__(self, a: int, b: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv, self.reach = nn.Conv1d(a, b, kernel, stride), kernel // 2

    def forward(self, x: Tensor, causal: bool = False) -> Any:
        return self.conv(pad(x, (2 * self.reach, 0) if causal else (self.reach, self.reach)))


class Norm(nn.GroupNorm):
    def on(self, x: Tensor, causal: bool) -> Any:
        """If `causal`, each frame's statistics are those of the frames up to it."""
        if not causal:
            return self(x)
        groups, counts = (
            torch.unflatten(x, 1, (self.num_groups, -1)),
            torch.arange(1, x.shape[2] + 1),
        )
        mean, square = (it.mean(2, keepdim=True).cumsum(3) / counts for it in (groups, groups**2))
        floor = 1 / (counts * groups.shape[2]) + self.eps  # The first frames have few values.
        unit = (groups - mean) * (square - mean**2 + floor).rsqrt()
        return unit.flatten(1, 2) * self.weight[:, None] + self.bias[:, None]


class Half(nn.Module):
    def __init__(self, a: int, b: int, groups: int) -> None:
        super().__init__()
        self.groupnorm, self.project = Norm(groups, a), Conv(a, b, 3)

    def forward(self, x: Tensor, causal: bool, scale_shift: Any = None) -> Any:
        x = self.groupnorm.on(x, causal)
        x = x if scale_shift is None else x * (scale_shift[0] + 1) + scale_shift[1]
        return self.project(silu(x), causal)


class ResBlock(nn.Module):
    def __init__(self, a: int, b: int, groups: int, time: int) -> None:
        super().__init__()
        self.block1, self.block2 = Half(a, b, groups), Half(b, b, groups)
        timed = nn.Sequential(nn.SiLU(), nn.Linear(time, 2 * b))
        self.to_scale_shift = nn.ModuleDict({"to_scale_shift": timed})
        self.to_out = nn.Identity() if a == b else Conv(a, b)

    def forward(self, x: Tensor, guide: Guide) -> Any:
        scale_shift = self.to_scale_shift["to_scale_shift"](guide.time)[:, :, None].chunk(2, 1)
        return self.block2(self.block1(x, guide.causal), guide.causal, scale_shift) + self.to_out(x)


class Attention(nn.Module):
    def __init__(self, width: int, source: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm, self.norm_context = heads, nn.LayerNorm(width), nn.LayerNorm(source)
        self.to_q, self.to_kv = nn.Linear(width, width, False), nn.Linear(source, 2 * width, False)
        self.attention = nn.ModuleDict({"to_out": nn.Linear(width, width)})

    def forward(self, x: Tensor, source: Tensor, mask: Any = 1, causal: bool = False) -> Any:
        parts = self.to_q(self.norm(x)), *(self.to_kv(self.norm_context(source)) * mask).chunk(2, 2)
        query, key, value = (it.unflatten(2, (self.heads, -1)).transpose(1, 2) for it in parts)
        attended = scaled_dot_product_attention(query, key, value, is_causal=causal)
        return self.attention["to_out"](attended.transpose(1, 2).flatten(2))


class Transformer(nn.Module):
    def __init__(self, width: int, text: int, heads: int) -> None:
        super().__init__()
        self.group_norm, self.conv1d = Norm(32, width, 1e-6), Conv(width, width)
        layers = {
            "attention": Attention(width, width, heads),
            "cross_attention": Attention(width, text, heads),
            "feed_forward": nn.Sequential(
                nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
            ),
        }
        self.blocks: Any = nn.ModuleList([nn.ModuleDict(layers)])

    def forward(self, x: Tensor, guide: Guide) -> Any:
        own, cross, feed_forward = self.blocks[0].values()
        x = self.conv1d(self.group_norm.on(x, guide.causal)).mT
        x = x + own(x, x, causal=guide.causal)
        x = x + cross(x, guide.tokens, guide.mask)
        return self.conv1d((x + feed_forward(x)).mT)


class Fourier(nn.Module):
    def __init__(self, half: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(half))

    def forward(self, t: Tensor) -> Tensor:
        angles = 2 * math.pi * t[:, None] * self.weights
        return torch.cat([t[:, None], angles.sin(), angles.cos()], 1)


class Sizes(NamedTuple):
    latent: int = 128
    width: int = 128
    multipliers: tuple[int, ...] = (1, 1, 1, 2, 2, 4, 4, 4, 8, 8)
    factors: tuple[int, ...] = (1, 4, 4, 4, 2, 2, 2, 2, 2)
    blocks: tuple[int, ...] = (1, 3, 3, 3, 3, 3, 3, 3, 1)
    attentions: tuple[int, ...] = (0, 0, 0, 1, 1, 1, 1, 1, 1)
    groups: int = 8
    heads: int = 8
    text_width: int = 1024
    text_length: int = 128


def cropped(x: Tensor, like: Tensor, causal: bool) -> Tensor:
    return x.narrow(2, 0 if causal else (x.shape[2] - like.shape[2]) // 2, like.shape[2])


class Stage(nn.Module):
    def __init__(self, sizes: Sizes, level: int, up: bool) -> None:
        super().__init__()
        outer, inner = (sizes.width * it for it in sizes.multipliers[level : level + 2])
        self.factor, attends = sizes.factors[level], sizes.attentions[level]
        self.blocks = nn.ModuleList(
            ResBlock(2 * inner if up else inner, inner, sizes.groups, 4 * sizes.width)
            for _ in range(sizes.blocks[level] + (attends if up else 0))
        )
        self.transformer = Transformer(inner, sizes.text_width, sizes.heads) if attends else None
        self.upsample: Any
        if not up:
            self.downsample = Conv(outer, inner, 2 * self.factor + 1, self.factor)
        elif self.factor == 1:
            self.upsample = nn.Conv1d(inner, outer, 3, padding=2)
        else:
            self.upsample = nn.ConvTranspose1d(inner, outer, 2 * self.factor, self.factor)

    def descend(self, x: Tensor, guide: Guide, skips: list[Tensor]) -> Any:
        x = self.downsample(x, guide.causal)
        for layer in filter(None, [*self.blocks, self.transformer]):
            x = layer(x, guide)
            skips.append(x)
        return x

    def ascend(self, x: Tensor, guide: Guide, skips: list[Tensor]) -> Any:
        for block in self.blocks:
            skip = skips.pop() / math.sqrt(2)
            x = block(torch.cat([cropped(x, skip, guide.causal), skip], 1), guide)
        x = self.transformer(x, guide) if self.transformer else x
        left = 0 if guide.causal else (self.factor + 1) // 2
        return self.upsample(x).narrow(2, left, self.factor * x.shape[2])


class Unet(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width, time, levels = sizes.width, 4 * sizes.width, range(len(sizes.factors))
        top, deepest = width * sizes.multipliers[0], width * sizes.multipliers[-1]
        self.to_time, self.to_time_embedding = (
            nn.Sequential(nn.Sequential(Fourier(width // 2), nn.Linear(width + 1, out)), nn.GELU())
            for out in (time, sizes.text_width)
        )
        self.to_mapping = nn.Sequential(nn.Linear(time, time), nn.GELU(), nn.Linear(time, time))
        null = nn.Embedding(sizes.text_length + 1, sizes.text_width)
        self.fixed_embedding = nn.ModuleDict({"embedding": null})
        self.to_in = nn.ModuleDict({"block": ResBlock(2 * sizes.latent + 1, top, 1, time)})
        self.to_out = nn.ModuleDict({"block": ResBlock(top, sizes.latent, 1, time)})
        self.downsamples: Any = nn.ModuleList(Stage(sizes, level, False) for level in levels)
        self.upsamples: Any = nn.ModuleList(Stage(sizes, level, True) for level in levels[::-1])
        middle = {
            "pre_block": ResBlock(deepest, deepest, sizes.groups, time),
            "transformer": Transformer(deepest, sizes.text_width, sizes.heads),
            "post_block": ResBlock(deepest, deepest, sizes.groups, time),
        }
        self.bottleneck = nn.ModuleDict(middle)

    def forward(
        self, x: Tensor, t: Tensor, tokens: Tensor, mask: Tensor, causal: bool
    ) -> list[Tensor]:
        """`x` includes the context. Predicts with the tokens, and with the null tokens."""
        tokens = torch.cat([tokens, self.to_time_embedding(t)[:, None]], 1)
        null: Any = self.fixed_embedding["embedding"].weight
        tokens = torch.cat([tokens, null[: tokens.shape[1]].expand_as(tokens)])
        time = gelu(self.to_mapping(self.to_time(t))).repeat(2, 1)
        guide = Guide(
            time, tokens, pad(mask.float(), (0, 1), value=1).repeat(2, 1)[:, :, None], causal
        )
        x = entry = self.to_in["block"](x.repeat(2, 1, 1), guide)
        skips: list[Tensor] = []
        for stage in self.downsamples:
            x = stage.descend(x, guide, skips)
        for layer in self.bottleneck.values():
            x = layer(x, guide)
        for stage in self.upsamples:
            x = stage.ascend(x, guide, skips)
        return list(self.to_out["block"](cropped(x, entry, causal) + entry, guide).chunk(2))


def trainer(style: Style) -> Trainer:
    unet = Unet(Sizes())
    adamw = style.adamw(unet.parameters(), lr=3e-5, betas=(0.9, 0.95), weight_decay=0.1)
    predict = style.network(unet)

    def task(causal: bool) -> Tensor:
        clean, noise = torch.randn(2, 1, 128, 1500)
        known = (torch.rand(1, 1, 1500) < 0.5).float()
        x = torch.cat([0.8 * clean + 0.6 * noise, clean * known, known], 1)
        text, null = predict(
            x, 1000 * torch.rand(1), torch.randn(1, 128, 1024), torch.ones(1, 128), causal
        )
        guess = null + 0.8 * (text - null)
        rescaled = guess * (text.std(1, keepdim=True) / guess.std(1, keepdim=True))
        return mse_loss(guess.lerp(rescaled, 0.7), noise)

    def step(index: int) -> None:
        descend(task(index % 2 == 0) + task(causal=False) + task(causal=True), adamw, 0.7)

    return Trainer({"unet": unet}, step)
