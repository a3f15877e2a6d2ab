"""Trains Meta's EnCodec modules in PyTorch. Prints each step's time and losses as a JSON line."""

import argparse
import json
import time
import warnings

import torch
import torch._functorch.config
from meta_encodec import Codec, critic
from peer_losses import Balancer, MelLoss, feature_loss, hinge
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

RATE = 24_000
BANDWIDTH = 6.0

Verdict = tuple[list[Tensor], list[list[Tensor]]]  # Logits and features, by scale.


class Plain:
    """The passes of the usual training script: the discriminator runs anew for its own update."""

    def __init__(self, fused: bool = False) -> None:
        self.wrapper = Codec().train()
        self.codec = self.wrapper.model
        self.discriminator = critic()
        self.codec_optimizer, self.discriminator_optimizer = (
            torch.optim.Adam(model.parameters(), lr=3e-4, betas=(0.5, 0.9), fused=fused)
            for model in (self.codec, self.discriminator)
        )
        self.mel_loss = MelLoss(RATE)
        self.feature_loss = feature_loss
        self.balancer = Balancer()

    def reconstruct(self, real: Tensor) -> tuple[Tensor, Tensor]:
        result = self.wrapper(real, BANDWIDTH)
        return result["audio"], result["commitment"]

    def generator_losses(
        self, real: Tensor, fake: Tensor, on_real: Verdict, on_fake: Verdict
    ) -> dict[str, Tensor]:
        return {
            "waveform": (real - fake).abs().mean(),
            "mel": self.mel_loss(real, fake),
            "adversarial": hinge(on_fake[0], 1) / len(on_fake[0]),
            "feature": self.feature_loss(on_real[1], on_fake[1]),
        }

    def update_discriminator(self, on_real: Verdict, on_fake: Verdict) -> float:
        loss = hinge(on_real[0], 1) + hinge(on_fake[0], -1)
        self.discriminator_optimizer.zero_grad()
        torch.autograd.backward(loss, inputs=list(self.discriminator.parameters()))
        self.discriminator_optimizer.step()
        return loss.item()

    def update_codec(self, real: Tensor) -> tuple[Tensor, dict[str, float]]:
        fake, commitment = self.reconstruct(real)
        on_real, on_fake = self.discriminator(real), self.discriminator(fake)
        losses = self.generator_losses(real, fake, on_real, on_fake)
        self.codec_optimizer.zero_grad()
        torch.autograd.backward(fake, self.balancer.gradient(losses, fake), retain_graph=True)
        torch.autograd.backward(commitment)
        self.codec_optimizer.step()
        return fake.detach(), {name: loss.item() for name, loss in losses.items()}

    def step(self, real: Tensor) -> dict[str, float]:
        fake, losses = self.update_codec(real)
        loss = self.update_discriminator(self.discriminator(real), self.discriminator(fake))
        return losses | {"discriminator": loss}


class Tuned(Plain):
    """One discriminator pass for both losses, one backward, channels-last and fused Adam."""

    def __init__(self) -> None:
        super().__init__(fused=True)
        for scale in self.discriminator.discriminators:
            scale.convs[0].register_forward_pre_hook(
                lambda _, inputs: inputs[0].contiguous(memory_format=torch.channels_last)
            )

    def step(self, real: Tensor) -> dict[str, float]:
        fake, commitment = self.reconstruct(real)
        output = fake.detach().requires_grad_()
        on_real, on_fake = self.discriminator(real), self.discriminator(output)
        losses = self.generator_losses(real, output, on_real, on_fake)
        self.codec_optimizer.zero_grad()
        gradient = self.balancer.gradient(losses, output)
        torch.autograd.backward([fake, commitment], [gradient, torch.ones_like(commitment)])
        self.codec_optimizer.step()
        loss = self.update_discriminator(on_real, on_fake)
        return {name: value.item() for name, value in losses.items()} | {"discriminator": loss}


class Compiled(Tuned):
    """Compiles the networks and the feature loss.

    The discriminator stays eager: compiled, each of its three backward passes would compute the
    gradients of both its input and its weights, where eager ones compute one or the other.
    """

    def __init__(self) -> None:
        super().__init__()
        # The balancer keeps the tape for further passes, so its buffers must not be reused.
        torch._functorch.config.donated_buffer = False
        self.codec.encoder.compile()
        self.codec.decoder.compile()
        self.feature_loss = torch.compile(feature_loss)


def compute_in_bf16(network: torch.nn.Module, device: str) -> None:
    """As in flowrun, the quantizer and the losses stay float32."""
    forward = torch.autocast(device, torch.bfloat16)(network.forward)

    def widened(signal: Tensor) -> object:
        result = forward(signal)
        return result.float() if isinstance(result, Tensor) else result

    network.forward = widened


STYLES: dict[str, type[Plain]] = {"plain": Plain, "tuned": Tuned, "compiled": Compiled}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("style", choices=STYLES)
    parser.add_argument("steps", type=int)
    parser.add_argument("threads", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--precision", choices=["float32", "bf16"], default="float32")
    parser.add_argument("--count", action="store_true", help="print a step's GFLOP instead")
    arguments = parser.parse_args()

    warnings.filterwarnings("ignore", ".*(weight_norm|mel filterbank)")
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    if arguments.device != "cpu":
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True
    with torch.device(arguments.device):
        trainer = STYLES[arguments.style]()
    if arguments.precision == "bf16":
        for network in (trainer.codec.encoder, trainer.codec.decoder, trainer.discriminator):
            compute_in_bf16(network, arguments.device)
    for _ in range(arguments.steps):
        audio = 0.1 * torch.randn(arguments.batch, 1, arguments.seconds * RATE).to(arguments.device)
        if arguments.count:
            with FlopCounterMode(display=False) as counter:
                counter.mod_tracker.__exit__()  # Its hooks do not work with autograd.grad.
                trainer.step(audio)
            print(counter.get_total_flops() / 1e9)
            continue
        start = time.perf_counter()
        losses = trainer.step(audio)
        print(json.dumps({"seconds": time.perf_counter() - start} | losses), flush=True)


if __name__ == "__main__":
    main()
