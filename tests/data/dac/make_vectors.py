"""Writes this folder's vectors with descript-audio-codec 1.0.0, which needs a Python of its own."""

import json
import re
from pathlib import Path
from unittest import mock

import dac
import inputs
import torch
from audiotools import AudioSignal
from dac.nn.quantize import ResidualVectorQuantize
from safetensors.torch import save_file

HERE = Path(__file__).parent
UNIT = ["snake1", "conv1", "snake2", "conv2"]


def codec_name(name):
    if name.startswith("quantizer"):
        return name
    side, last = name.partition(".")[0], name.rpartition(".")[2]
    first, *rest = map(int, re.findall(r"\.(\d+)", name))
    if not rest:
        return f"{side}.{ {0: 'conv1', 4: 'snake1', 5: 'conv2'}[first] }.{last}"
    units = ["res_unit1", "res_unit2", "res_unit3"]
    parts = [*units, "snake1", "conv1"] if side == "encoder" else ["snake1", "conv_t1", *units]
    inner = [parts[rest[0]], *(UNIT[index] for index in rest[1:])]
    return ".".join([side, "block", str(first - 1), *inner, last])


def by_our_names(codec, critic):
    models = {"codec": {codec_name(name): it for name, it in codec.named_parameters()}}
    for name, weight in critic.named_parameters():
        _, network, rest = re.sub(r"\.0(\.\w+)$", r"\1", name).split(".", 2)
        model, index = ("mpd", 0) if network == "0" else ("mbd", int(network) - 1)
        models.setdefault(model, {})[f"discriminators.{index}.{rest}"] = weight
    return models


def descend(loss, network, optimizer, clip):
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), clip)
    optimizer.step()
    optimizer.param_groups[0]["lr"] *= 0.9


def trajectory():
    codec = dac.DAC(4, [2, 4, 4], None, 32, [4, 4, 2], 3, 16, sample_rate=inputs.RATE)
    critic = dac.model.Discriminator([], [2], [512, 256], inputs.RATE)
    models = by_our_names(codec, critic)
    shapes = {key: {name: list(it.shape) for name, it in of.items()} for key, of in models.items()}
    starts = {key: inputs.weights(shapes[key]) for key in models}
    for key, weights in models.items():
        for name, weight in weights.items():
            weight.data = torch.tensor(starts[key][name])
    g, d = (torch.optim.AdamW(it.parameters(), 1e-4, (0.8, 0.99)) for it in (codec, critic))
    windows = [32 << scale for scale in range(7)]
    mels = [5 << scale for scale in range(7)]
    mel_loss = dac.nn.loss.MelSpectrogramLoss(
        mels, windows, mag_weight=0, pow=1, mel_fmin=[0] * 7, mel_fmax=[None] * 7
    )
    gan = dac.nn.loss.GANLoss(critic)
    real = AudioSignal(torch.from_numpy(inputs.clips())[:, None], inputs.RATE)
    steps = []
    for _ in range(3):
        out = codec(real.audio_data, inputs.RATE)
        fake = AudioSignal(out["audio"], inputs.RATE)
        losses = {"critic": gan.discriminator_loss(fake, real)}
        descend(losses["critic"], critic, d, 10)
        losses["mel"] = mel_loss(fake, real)
        losses["adversarial"], losses["feature"] = gan.generator_loss(fake, real)
        losses["commitment"] = 0.25 * out["vq/commitment_loss"] + out["vq/codebook_loss"]
        weights = {"mel": 15, "adversarial": 1, "feature": 2, "commitment": 1}
        descend(sum(weight * losses[name] for name, weight in weights.items()), codec, g, 1000)
        steps.append({name: loss.item() for name, loss in losses.items()})
    changes = {
        key: {
            name: round((weight.detach() - torch.tensor(starts[key][name])).norm().item(), 8)
            for name, weight in weights.items()
            if name.endswith(("weight_v", "codebook.weight", "alpha")) and weight[0].numel() > 1
        }
        for key, weights in models.items()
    }
    vectors = {"steps": steps, "changes": changes, "shapes": shapes}
    (HERE / "trajectory.json").write_text(json.dumps(vectors, separators=(",", ":")) + "\n")


def quantizer_dropout():
    torch.manual_seed(0)
    quantizer = ResidualVectorQuantize(12, 3, 16, 4, quantizer_dropout=0.75)
    latent = torch.randn(4, 12, 5, requires_grad=True)
    with mock.patch("torch.randint", return_value=torch.tensor([1, 2, 3, 1])):
        quantized, codes, _, commitment, codebook = quantizer(latent)
    loss = 0.25 * commitment + codebook
    (loss + quantized.square().sum()).backward()
    tensors = {"latent": latent, "quantized": quantized, "codes": codes, "loss": loss}
    tensors["gradient.latent"] = latent.grad
    for name, weight in quantizer.named_parameters():
        tensors |= {f"weight.{name}": weight, f"gradient.{name}": weight.grad}
    dense = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
    save_file(dense, HERE / "quantizer.safetensors")


trajectory()
quantizer_dropout()
