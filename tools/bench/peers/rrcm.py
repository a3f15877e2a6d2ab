"""rRCM's pre-training of a ViT-B on images of 256 x 256."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, gelu, normalize, scaled_dot_product_attention
from training import Style, Trainer, descend, follow


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm1, self.norm2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        to_heads, from_heads = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)
        self.attn = nn.ModuleDict({"qkv": to_heads, "proj": from_heads})
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.ModuleDict({"fc1": widen, "fc2": narrow})

    def forward(self, x: Tensor) -> Any:
        parts = self.attn["qkv"](self.norm1(x)).unflatten(2, (3, self.heads, -1))
        attended = scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4))
        x = x + self.attn["proj"](attended.transpose(1, 2).flatten(2))
        return x + self.mlp["fc2"](gelu(self.mlp["fc1"](self.norm2(x))))


class Vit(nn.Module):
    def __init__(
        self,
        size: int = 256,
        patch: int = 16,
        width: int = 768,
        depth: int = 12,
        heads: int = 12,
        hidden: int = 4096,
        projection: int = 256,
    ) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, 2 + (size // patch) ** 2, width))
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, patch, patch)})
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.norm, self.projection_head = nn.LayerNorm(width), nn.Sequential()
        for source in (width, hidden):
            layers = nn.Linear(source, hidden, bias=False), nn.BatchNorm1d(hidden), nn.ReLU()
            self.projection_head.extend(nn.Sequential(*layers))
        self.projection_head.append(nn.Linear(hidden, projection, bias=False))

    def forward(self, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        half = self.pos_embed.shape[2] // 2
        angles = t.view(-1, 1, 1) * (torch.arange(half) * -math.log(10_000) / half).exp()
        time = torch.cat([angles.cos(), angles.sin()], 2)
        patches = self.patch_embed["proj"](x).flatten(2).mT
        tokens = torch.cat([self.cls_token.expand(len(x), 1, -1), time, patches], 1)
        feature = self.norm(self.blocks(tokens + self.pos_embed)[:, 0])
        return feature, self.projection_head(feature)


def info_nce(query: Tensor, key: Tensor, temperature: float) -> Tensor:
    logits = normalize(query) @ normalize(key).T / temperature
    return cross_entropy(logits, torch.arange(len(query)))


def trainer(style: Style) -> Trainer:
    online = Vit()
    target = copy.deepcopy(online).eval().requires_grad_(False)
    adamw = style.adamw(online.parameters(), lr=2e-4, betas=(0.9, 0.95), weight_decay=0.03)
    query, key = style.network(online), style.network(target)

    def step(_: int) -> None:
        x, v1, v2, noise = torch.randn(4, 2, 3, 256, 256)

        def noisy(image: Tensor, level: float) -> tuple[Tensor, Tensor]:
            scaled = (image + level * noise) / math.sqrt(level**2 + 0.25)
            return scaled, torch.full([len(image)], 250 * math.log(level))

        with torch.no_grad():
            k1, k2 = (key(*noisy(view, 0.008))[1] for view in (v1, v2))
            kx = query(*noisy(x, 0.9))[0]
        q1, q2 = (query(*noisy(view, 0.008))[1] for view in (v1, v2))
        contrast = info_nce(q1, k2, 0.2) + info_nce(q2, k1, 0.2)
        descend(contrast + info_nce(query(*noisy(x, 1))[0], kx, 0.1), adamw)
        follow(target, online, 0.99)

    return Trainer({"online": online}, step)
