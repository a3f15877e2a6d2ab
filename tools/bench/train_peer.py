"""Trains the recipe's `speech` preset in plain PyTorch, on the modules of Meta's package.

Prints its seconds per step, and saves the averaged weights under flowrun's names.
"""

import argparse
import copy
import math
import random
import time
import warnings
from pathlib import Path

import soundfile
import soxr
import torch
from encodec.modules import SEANetDecoder, SEANetEncoder
from encodec.msstftd import MultiScaleSTFTDiscriminator
from peer_losses import Balancer, MelLoss, feature_loss
from safetensors.torch import save_file
from step_peer import RATE, Plain
from torch import Tensor, nn

BATCH, CROP = 8, RATE // 4
LATENT, ENTRIES, STAGES = 32, 1024, (2, 4)
PEAK_LR, WARM_UP, BETAS = 1.5e-3, 50, (0.8, 0.99)
WEIGHTS = {"waveform": 3.0, "mel": 1.0, "adversarial": 0.1, "feature": 0.1}
COMMITMENT, AVERAGE_DECAY, CRITIC_CHANCE = 0.1, 0.995, 2 / 3
UNTIMED_STEPS = 20


class Codebook(nn.Module):
    """As in flowrun: unlike the package's, it starts its sums right and revives dead entries."""

    inited: Tensor
    cluster_size: Tensor
    embed: Tensor
    embed_avg: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("inited", torch.zeros(1))
        self.register_buffer("cluster_size", torch.zeros(ENTRIES))
        self.register_buffer("embed", torch.zeros(ENTRIES, LATENT))
        self.register_buffer("embed_avg", torch.zeros(ENTRIES, LATENT))

    def assign(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's code, and each entry's count and sum of rows."""
        codes = torch.addmm(self.embed.square().sum(1), rows, self.embed.T, alpha=-2).argmin(1)
        counts = torch.bincount(codes, minlength=ENTRIES).float()
        return codes, counts, torch.zeros_like(self.embed).index_add_(0, codes, rows)

    def start(self, rows: Tensor) -> None:
        self.embed.copy_(rows[torch.arange(ENTRIES) % len(rows)])
        for _ in range(50):
            _, counts, sums = self.assign(rows)
            self.embed[counts > 0] = (sums / counts[:, None])[counts > 0]
        self.cluster_size.copy_(counts)
        self.embed_avg.copy_(self.embed * (counts[:, None] + 1e-5))
        self.inited.fill_(1)

    def forward(self, rows: Tensor) -> Tensor:
        if not self.inited:
            self.start(rows)
        codes, counts, sums = self.assign(rows)
        chosen = self.embed[codes]
        self.cluster_size.lerp_(counts, 0.01)
        self.embed_avg.lerp_(sums, 0.01)
        usage = self.cluster_size.mean()
        dead = (self.cluster_size < 0.2 * usage).nonzero().flatten()[: len(rows)]
        self.cluster_size[dead] = usage
        self.embed_avg[dead] = usage * rows[torch.randperm(len(rows))[: len(dead)]]
        self.embed.copy_(self.embed_avg / (self.cluster_size[:, None] + 1e-5))
        return chosen


class Codec(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        shape = {"dimension": LATENT, "n_filters": 16, "ratios": [5, 4, 4], "lstm": 0}
        self.encoder = SEANetEncoder(causal=True, **shape)
        self.decoder = SEANetDecoder(causal=True, **shape)
        # flowrun's layers keep the LSTM's number free.
        self.encoder.model.insert(len(self.encoder.model) - 2, nn.Identity())
        self.decoder.model.insert(1, nn.Identity())
        self.codebooks = nn.ModuleList(Codebook() for _ in range(max(STAGES)))
        for name, parameter in self.named_parameters():
            if name.endswith("weight_g"):
                nn.init.constant_(parameter, 0.5 if ".block." in name else 1)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    def forward(self, real: Tensor) -> tuple[Tensor, Tensor]:
        scale = 1e-8 + real.square().mean(2, keepdim=True).sqrt()
        rows = self.encoder(real / scale).transpose(1, 2).flatten(0, 1)
        residual, errors = rows, []
        for stage in range(random.choice(STAGES)):
            residual = residual - self.codebooks[stage](residual.detach())
            errors.append(residual.square().mean())
        latent = (rows - residual.detach()).unflatten(0, (len(real), -1)).transpose(1, 2)
        return self.decoder(latent) * scale, COMMITMENT * torch.stack(errors).mean()


class Trainer(Plain):
    def __init__(self) -> None:
        self.codec = Codec()
        self.discriminator = MultiScaleSTFTDiscriminator(
            filters=8, n_ffts=[512], hop_lengths=[128], win_lengths=[512]
        )
        self.codec_optimizer, self.discriminator_optimizer = (
            torch.optim.Adam(model.parameters(), betas=BETAS)
            for model in (self.codec, self.discriminator)
        )
        self.mel_loss = MelLoss(RATE)
        self.feature_loss = feature_loss
        self.balancer = Balancer(WEIGHTS)
        self.average = copy.deepcopy(self.codec.state_dict())

    def reconstruct(self, real: Tensor) -> tuple[Tensor, Tensor]:
        fake, commitment = self.codec(real)
        return fake, commitment

    def train(self, real: Tensor, step: int, steps: int) -> None:
        decay = 0.55 + 0.45 * math.cos(math.pi * (step - WARM_UP) / max(steps - WARM_UP, 1))
        for optimizer in (self.codec_optimizer, self.discriminator_optimizer):
            share = 1e-4 ** (1 - step / WARM_UP) if step < WARM_UP else decay
            optimizer.param_groups[0]["lr"] = PEAK_LR * share
        fake, _ = self.update_codec(real)
        if random.random() < CRITIC_CHANCE:
            self.update_discriminator(self.discriminator(real), self.discriminator(fake))
        memory = min(AVERAGE_DECAY, (step + 1) / (step + 10))
        for name, value in self.codec.state_dict().items():
            self.average[name].lerp_(value, 1 if name.startswith("codebooks") else 1 - memory)

    def save(self, file: Path) -> None:
        def flowrun_name(name: str) -> str:
            part, number, rest = name.split(".", 2)
            return f"quantizer.vq.layers.{number}._codebook.{rest}" if part == "codebooks" else name

        save_file({flowrun_name(name): value for name, value in self.average.items()}, file)


def load(path: str) -> Tensor:
    audio, rate = soundfile.read(path, dtype="float32", always_2d=True)
    samples = torch.from_numpy(soxr.resample(audio.mean(1), rate, RATE))
    return nn.functional.pad(samples, (0, max(0, CROP - len(samples))))


def crop(audio: Tensor) -> Tensor:
    start = random.randint(0, len(audio) - CROP)
    return audio[None, start : start + CROP]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, help="a list of audio files, one a line")
    parser.add_argument("weights", type=Path)
    parser.add_argument("steps", type=int)
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()

    warnings.filterwarnings("ignore", ".*(weight_norm|mel filterbank)")
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    random.seed(0)
    # All of it stays in memory, so loading costs the peer no time.
    recordings = [load(path) for path in arguments.files.read_text().splitlines()]
    trainer = Trainer()
    began = time.perf_counter()
    for step in range(arguments.steps):
        if step == UNTIMED_STEPS:
            began = time.perf_counter()
        batch = torch.stack([crop(audio) for audio in random.choices(recordings, k=BATCH)])
        trainer.train(batch, step, arguments.steps)
    print((time.perf_counter() - began) / (arguments.steps - UNTIMED_STEPS))
    trainer.save(arguments.weights)


if __name__ == "__main__":
    main()
