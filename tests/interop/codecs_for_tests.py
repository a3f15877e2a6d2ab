"""Random EncodecModels and signals for them."""

import numpy as np
import torch
from transformers import EncodecConfig, EncodecModel

SMALL = {"num_filters": 4, "hidden_size": 8, "codebook_size": 32, "upsampling_ratios": [8, 5]}
STEREO = {
    "sampling_rate": 48_000,
    "audio_channels": 2,
    "target_bandwidths": [3.0, 6.0, 12.0, 24.0],
    "normalize": True,
    "chunk_length_s": 1.0,
    "overlap": 0.01,
    "norm_type": "time_group_norm",
    "use_causal_conv": False,
}
SHAPES = {
    "24khz": {},
    "48khz": STEREO,
    "small": SMALL | {"sampling_rate": 8000, "target_bandwidths": [1.0, 2.0, 4.0]},
    "odd": SMALL
    | {
        "sampling_rate": 11_025,
        "upsampling_ratios": [3, 7, 1],
        "codebook_size": 128,
        "target_bandwidths": [1.0, 9.0],
        "num_residual_layers": 3,
        "dilation_growth_rate": 3,
        "kernel_size": 4,
        "last_kernel_size": 9,
        "residual_kernel_size": 5,
        "compress": 1,
        "num_lstm_layers": 1,
        "use_conv_shortcut": False,
        "use_causal_conv": False,
        "normalize": True,
    },
    "trimmed": SMALL
    | {
        "sampling_rate": 8000,
        "target_bandwidths": [3.0],
        "num_filters": 8,
        "trim_right_ratio": 0.5,
        "pad_mode": "constant",
    },
    "group": SMALL
    | {"sampling_rate": 8000, "target_bandwidths": [3.0], "norm_type": "time_group_norm"},
    "segments": SMALL
    | STEREO
    | {"sampling_rate": 8000, "target_bandwidths": [3.0], "chunk_length_s": 0.31, "overlap": 0.1},
}


def signal(model, seconds, seed=0):
    """[channels, samples]: gliding tones in noise, at a changing level."""
    random = np.random.default_rng(seed)
    rate, channels = model.config.sampling_rate, model.config.audio_channels
    time = np.arange(int(seconds * rate)) / rate
    tones = np.sin(2 * np.pi * random.uniform(100, 400, (channels, 1)) * time * (1 + time / 5))
    noise = random.normal(size=tones.shape)
    return ((0.2 * tones + 0.05 * noise) * (1.2 + np.sin(5 * time))).astype(np.float32)


@torch.no_grad()
def random_model(shape):
    """Its codebooks are drawn around its latents, so that many entries are in use."""
    torch.manual_seed(0)
    model = EncodecModel(EncodecConfig(**SHAPES[shape])).eval()
    audio = torch.from_numpy(signal(model, 1))[None]
    rows = model.encoder(audio / (audio.std() if model.config.normalize else 1))[0].T
    for layer in model.quantizer.layers:
        book = layer.codebook
        book.embed.copy_(rows.mean(0) + rows.std(0) * torch.randn_like(book.embed))
        book.embed_avg.copy_(book.embed)
        book.cluster_size.fill_(1)
        rows = rows - book.embed[book.quantize(rows)]
    return model


@torch.no_grad()
def code(model, audio, bandwidth):
    """The codes [codebooks, frames] of all segments in a row, and the decoded audio."""
    encoded = model.encode(torch.from_numpy(audio)[None], bandwidth=bandwidth)
    padding = encoded.last_frame_pad_length
    decoded = model.decode(encoded.audio_codes, encoded.audio_scales, None, True, padding)[0]
    codes = torch.cat(list(encoded.audio_codes[:, 0]), -1)
    return codes[:, : codes.shape[1] - padding].numpy(), decoded[0, :, : audio.shape[1]].numpy()
