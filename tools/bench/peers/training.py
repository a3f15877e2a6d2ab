"""What the peers share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Style:
    """A plain loop, or one with fused optimizers and its networks under torch.compile."""

    tuned: bool = False

    def adamw(self, weights: Iterable[Tensor], **settings: Any) -> torch.optim.Optimizer:
        return torch.optim.AdamW(weights, fused=self.tuned or None, **settings)

    def network(self, module: nn.Module) -> Callable[..., Any]:
        return torch.compile(module) if self.tuned else module


@dataclass(frozen=True)
class Trainer:
    models: dict[str, nn.Module]  # Under the recipe's names.
    step: Callable[[int], None]


def descend(loss: Any, optimizer: torch.optim.Optimizer, clip: float | None = None) -> None:
    optimizer.zero_grad()
    loss.backward()
    if clip is not None:
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], clip)
    optimizer.step()


@torch.no_grad()
def follow(average: nn.Module, model: nn.Module, decay: float) -> None:
    for slow, fast in zip(average.parameters(), model.parameters(), strict=True):
        slow.lerp_(fast, 1 - decay)


class Equalized(nn.Module):
    """A weight of unit size that is scaled at each use, and its bias."""

    def __init__(
        self, *shape: int, bias: float | None = 0, rate: float = 1, fan_in: int = 0
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(shape) / rate)
        self.bias = None if bias is None else nn.Parameter(torch.full(shape[:1], float(bias)))
        self.rate, self.gain = rate, rate / (fan_in or self.weight[0].numel()) ** 0.5

    def forward(self, x: Tensor, stride: int = 1) -> Tensor:
        weight, bias = self.weight * self.gain, None if self.bias is None else self.bias * self.rate
        if weight.dim() == 2:
            return nn.functional.linear(x, weight, bias)
        return nn.functional.conv1d(x, weight, bias, stride, weight.shape[2] // 2)


def with_batch_deviation(x: Tensor) -> Tensor:
    members = min(4, len(x))
    deviation = (x.reshape(members, len(x) // members, -1).var(0, correction=0) + 1e-8).sqrt()
    channel = deviation.mean(1).repeat(members).view(-1, *[1] * (x.dim() - 1))
    return torch.cat([x, channel.expand(-1, 1, *x.shape[2:])], 1)
