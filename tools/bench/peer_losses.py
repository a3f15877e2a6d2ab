"""EnCodec's losses and balancer, which Meta's package does not ship, in ordinary PyTorch."""

import torch
import torchaudio
from torch import Tensor
from torch.nn import functional

MELS = 64
WEIGHTS = {"waveform": 0.1, "mel": 1.0, "adversarial": 3.0, "feature": 3.0}


class LogMel:
    def __init__(self, size: int, rate: int) -> None:
        self.size = size
        self.window = torch.hann_window(size)
        self.filters: Tensor = torchaudio.functional.melscale_fbanks(
            size // 2 + 1, 0, rate / 2, MELS, rate, norm="slaney", mel_scale="slaney"
        ).T

    def __call__(self, audio: Tensor) -> Tensor:
        margin = 3 * self.size // 8
        padded = functional.pad(audio, (margin, margin), "reflect").flatten(0, 1)
        spectrum = torch.stft(
            padded, self.size, self.size // 4, window=self.window, center=False, return_complex=True
        )
        power = spectrum.real.square() + spectrum.imag.square()
        return (self.filters @ power).clamp(min=1e-5).log10()


class MelLoss:
    def __init__(self, rate: int) -> None:
        self.scales = [LogMel(2**power, rate) for power in range(5, 12)]

    def __call__(self, real: Tensor, fake: Tensor) -> Tensor:
        errors = [scale(real) - scale(fake) for scale in self.scales]
        return torch.stack([error.abs().mean() + error.square().mean() for error in errors]).sum()


def hinge(logits: list[Tensor], sign: int) -> Tensor:
    return torch.stack([(1 - sign * scale).relu().mean() for scale in logits]).mean()


def feature_loss(real: list[list[Tensor]], fake: list[list[Tensor]]) -> Tensor:
    terms = [
        functional.l1_loss(ours, target.detach()) / target.detach().abs().mean()
        for targets, layers in zip(real, fake, strict=True)
        for target, ours in zip(targets, layers, strict=True)
    ]
    return torch.stack(terms).mean()


class Balancer:
    """Mixes the losses' gradients at the model's output in fixed proportions."""

    DECAY = 0.999

    def __init__(self) -> None:
        self.norms = dict.fromkeys(WEIGHTS, 0.0)
        self.count = 0.0

    def gradient(self, losses: dict[str, Tensor], output: Tensor) -> Tensor:
        self.count = self.DECAY * self.count + 1
        total = torch.zeros_like(output)
        for name, weight in WEIGHTS.items():
            (gradient,) = torch.autograd.grad(losses[name], output, retain_graph=True)
            norm = gradient.square().sum((1, 2)).sqrt().mean().item()
            self.norms[name] = self.DECAY * self.norms[name] + norm
            share = weight / sum(WEIGHTS.values())
            total += gradient * (share / (1e-12 + self.norms[name] / self.count))
        return total
