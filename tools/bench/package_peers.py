"""Trains DAC or Vocos at full size with its own package's modules, and prints each step's time."""

import argparse
import json
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

BATCH = 4  # As in the recipes' preset `bench`.
Step = Callable[[], None]


def descend(loss: Any, optimizer: torch.optim.Optimizer, clip: float | None = None) -> None:
    optimizer.zero_grad()
    loss.backward()
    if clip is not None:
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], clip)
    optimizer.step()


def adamw(weights: Iterable[Tensor], lr: float, beta2: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(weights, lr, (0.8, beta2))


def dac_step() -> Step:
    import dac
    from audiotools import AudioSignal

    codec, critic = dac.DAC(quantizer_dropout=0.5), dac.model.Discriminator()
    g, d = adamw(codec.parameters(), 1e-4, 0.99), adamw(critic.parameters(), 1e-4, 0.99)
    mels, windows = [5 << n for n in range(7)], [32 << n for n in range(7)]
    mel_loss = dac.nn.loss.MelSpectrogramLoss(
        mels, windows, mag_weight=0, pow=1, mel_fmin=[0] * 7, mel_fmax=[None] * 7
    )
    gan = dac.nn.loss.GANLoss(critic)

    def step() -> None:
        real = AudioSignal(0.1 * torch.randn(BATCH, 1, 16_896), 44_100)
        out = codec(real.audio_data, 44_100)
        fake = AudioSignal(out["audio"], 44_100)
        descend(gan.discriminator_loss(fake, real), d, 10)
        critic.requires_grad_(False)
        adversarial, feature = gan.generator_loss(fake, real)
        quantizer = 0.25 * out["vq/commitment_loss"] + out["vq/codebook_loss"]
        descend(15 * mel_loss(fake, real) + adversarial + 2 * feature + quantizer, g, 1000)
        critic.requires_grad_(True)

    return step


def vocos_step() -> Step:
    from vocos import discriminators, feature_extractors, heads, loss, models

    features = feature_extractors.MelSpectrogramFeatures()
    vocoder = nn.Sequential(
        models.VocosBackbone(100, 512, 1536, 8), heads.ISTFTHead(512, 1024, 256, "center")
    )
    critics = nn.ModuleList(
        [discriminators.MultiPeriodDiscriminator(), discriminators.MultiResolutionDiscriminator()]
    )
    g, d = adamw(vocoder.parameters(), 5e-4, 0.9), adamw(critics.parameters(), 5e-4, 0.9)
    mel_loss = loss.MelSpecReconstructionLoss()

    def judged(real: Tensor, fake: Tensor, term: Callable[..., Any]) -> Any:
        verdicts = [critic(real, fake) for critic in critics]
        return sum(w * term(*it) / len(it[0]) for w, it in zip((1, 0.1), verdicts, strict=True))

    def for_critic(on_real: Any, on_fake: Any, *_: Any) -> Any:
        return loss.DiscriminatorLoss()(on_real, on_fake)[0]

    def for_vocoder(_: Any, on_fake: Any, of_real: Any, of_fake: Any) -> Any:
        return loss.GeneratorLoss()(on_fake)[0] + loss.FeatureMatchingLoss()(of_real, of_fake)

    def step() -> None:
        real = 0.1 * torch.randn(BATCH, 16_384)
        fake = vocoder(features(real))
        descend(judged(real, fake.detach(), for_critic), d)
        critics.requires_grad_(False)
        descend(judged(real, fake, for_vocoder) + 45 * mel_loss(fake, real), g)
        critics.requires_grad_(True)

    return step


def main() -> None:
    steps = {"dac": dac_step, "vocos": vocos_step}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=steps)
    parser.add_argument("steps", type=int)
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    step = steps[arguments.recipe]()
    for _ in range(arguments.steps):
        began = time.perf_counter()
        step()
        print(json.dumps({"seconds": time.perf_counter() - began}), flush=True)


if __name__ == "__main__":
    main()
