"""DAC and Vocos, with the modules of their own packages."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from training import Style, Trainer, descend

BATCH = 4  # As in the recipes' preset `bench`.


def adamw(
    style: Style, weights: Iterable[Tensor], lr: float, beta2: float
) -> torch.optim.Optimizer:
    return style.adamw(weights, lr=lr, betas=(0.8, beta2))


def dac_trainer(style: Style) -> Trainer:
    import dac
    from audiotools import AudioSignal

    codec, critic = dac.DAC(quantizer_dropout=0.5), dac.model.Discriminator()
    g, d = (
        adamw(style, codec.parameters(), 1e-4, 0.99),
        adamw(style, critic.parameters(), 1e-4, 0.99),
    )
    mels, windows = [5 << n for n in range(7)], [32 << n for n in range(7)]
    mel_loss = dac.nn.loss.MelSpectrogramLoss(
        mels, windows, mag_weight=0, pow=1, mel_fmin=[0] * 7, mel_fmax=[None] * 7
    )
    gan, code = dac.nn.loss.GANLoss(style.network(critic)), style.network(codec)

    def step(_: int) -> None:
        real = AudioSignal(0.1 * torch.randn(BATCH, 1, 16_896), 44_100)
        out = code(real.audio_data, 44_100)
        fake = AudioSignal(out["audio"], 44_100)
        descend(gan.discriminator_loss(fake, real), d, 10)
        critic.requires_grad_(False)
        adversarial, feature = gan.generator_loss(fake, real)
        quantizer = 0.25 * out["vq/commitment_loss"] + out["vq/codebook_loss"]
        descend(15 * mel_loss(fake, real) + adversarial + 2 * feature + quantizer, g, 1000)
        critic.requires_grad_(True)

    return Trainer({"codec": codec}, step)


def vocos_trainer(style: Style) -> Trainer:
    from vocos import discriminators, feature_extractors, heads, loss, models

    features = feature_extractors.MelSpectrogramFeatures()
    vocoder = nn.Sequential(
        models.VocosBackbone(100, 512, 1536, 8), heads.ISTFTHead(512, 1024, 256, "center")
    )
    critics = nn.ModuleList(
        [discriminators.MultiPeriodDiscriminator(), discriminators.MultiResolutionDiscriminator()]
    )
    g, d = (
        adamw(style, vocoder.parameters(), 5e-4, 0.9),
        adamw(style, critics.parameters(), 5e-4, 0.9),
    )
    mel_loss = loss.MelSpecReconstructionLoss()
    # torch.compile fails on the backward pass of the head's complex numbers.
    backbone, *judges = (style.network(it) for it in (vocoder[0], *critics))

    def judged(real: Tensor, fake: Tensor, term: Callable[..., Any]) -> Any:
        verdicts = [critic(real, fake) for critic in judges]
        return sum(w * term(*it) / len(it[0]) for w, it in zip((1, 0.1), verdicts, strict=True))

    def for_critic(on_real: Any, on_fake: Any, *_: Any) -> Any:
        return loss.DiscriminatorLoss()(on_real, on_fake)[0]

    def for_vocoder(_: Any, on_fake: Any, of_real: Any, of_fake: Any) -> Any:
        return loss.GeneratorLoss()(on_fake)[0] + loss.FeatureMatchingLoss()(of_real, of_fake)

    def step(_: int) -> None:
        real = 0.1 * torch.randn(BATCH, 16_384)
        fake = vocoder[1](backbone(features(real)))
        descend(judged(real, fake.detach(), for_critic), d)
        critics.requires_grad_(False)
        descend(judged(real, fake, for_vocoder) + 45 * mel_loss(fake, real), g)
        critics.requires_grad_(True)

    return Trainer({"vocoder": vocoder, "mpd": critics[0], "mbd": critics[1]}, step)
