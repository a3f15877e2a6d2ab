"""Small DAC, Mimi and Vocos models of the peers, with random weights in which every part counts."""

import numpy as np
import torch
import transformers
import yaml


def speechlike(seconds, rate, seed=0):
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(seed).standard_normal(len(time))
    voice = np.sin(2 * np.pi * (140 + 20 * seed) * time * (1 + time)) * np.sin(9 * time) ** 2
    return (0.3 * voice + 0.05 * noise).astype(np.float32)


@torch.no_grad()
def stir(model):
    for name, weight in model.named_parameters():
        if name.endswith(("alpha", "scale", "gamma")) or "norm.weight" in name:
            weight.uniform_(0.5, 1.5)
        elif weight.dim() == 1 or "codebook" in name:
            weight.normal_(std=0.1)
        else:
            weight.normal_(std=0.7 * weight[0].numel() ** -0.5)
    return model.eval()


def dac(**changes):
    torch.manual_seed(0)
    shape = {"encoder_hidden_size": 8, "decoder_hidden_size": 128, "n_codebooks": 4}
    shape |= {"downsampling_ratios": [2, 4, 5], "codebook_size": 64, "sampling_rate": 16_000}
    return stir(transformers.DacModel(transformers.DacConfig(**shape | changes)))


def mimi():
    torch.manual_seed(0)
    config = transformers.MimiConfig(
        hidden_size=32,
        upsample_groups=32,
        num_filters=4,
        upsampling_ratios=[5, 4, 4],
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
        intermediate_size=48,
        sliding_window=20,
        num_quantizers=4,
        codebook_size=64,
        codebook_dim=16,
        vector_quantization_hidden_dimension=16,
    )
    model = stir(transformers.MimiModel(config))

    # The entries are drawn around the rows that they get, so that many are in use.
    def draw_entries(book, inputs):
        rows = inputs[0].flatten(0, -2)
        book.cluster_usage.uniform_(0.5, 2)
        entries = rows.mean(0) + rows.std(0) * torch.randn_like(book.embed_sum)
        book.embed_sum.copy_(entries * book.cluster_usage[:, None])
        return type(book).encode(book, *inputs)

    books = [each for each in model.modules() if hasattr(each, "embed_sum")]
    for book in books:
        book.encode = lambda *inputs, book=book: draw_entries(book, inputs)
    code(model, speechlike(1, 24_000))
    for book in books:
        del book.encode
    return model


@torch.no_grad()
def code(model, audio, codebooks=None):
    """The codes, and as much of their audio as went in."""
    batch = torch.from_numpy(audio)[None, None]
    if isinstance(model, transformers.DacModel):
        batch = torch.nn.functional.pad(batch, (0, -len(audio) % model.config.hop_length))
        codes = model.encode(batch, codebooks).audio_codes
        decoded = model.decode(audio_codes=codes).audio_values
    else:
        codes = model.encode(batch, num_quantizers=codebooks).audio_codes
        decoded = model.decode(codes).audio_values
    decoded = decoded.flatten().numpy()[: len(audio)]
    return codes[0].numpy(), np.pad(decoded, (0, len(audio) - len(decoded)))


def save_vocos(folder, padding="center"):
    """As the hub has it."""
    from vocos import Vocos

    stft = {"n_fft": 256, "hop_length": 64, "padding": padding}
    widths = {"input_channels": 20, "dim": 32, "intermediate_dim": 48, "num_layers": 2}
    parts = {
        "feature_extractor": ("feature_extractors.MelSpectrogramFeatures", stft | {"n_mels": 20}),
        "backbone": ("models.VocosBackbone", widths),
        "head": ("heads.ISTFTHead", stft | {"dim": 32}),
    }
    config = {
        key: {"class_path": f"vocos.{it}", "init_args": of} for key, (it, of) in parts.items()
    }
    folder.mkdir()
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    torch.manual_seed(0)
    model = stir(Vocos.from_hparams(folder / "config.yaml"))
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    return model
