"""A `layers` model with PyTorch's own weights, and its .npy output as NumPy reads it."""

import io
import json
import struct

import numpy as np
import pytest
import soundfile
import torch
from torch import nn

GRAPH = """
format = 1
[model.net]
type = "layers"
weights = "net.safetensors"
layers = [
  { type = "conv1d", in = 1, out = 4, kernel = 8, stride = 4, bias = false },
  { type = "batch_norm" },
  { type = "gelu" },
  { type = "max_pool1d", kernel = 3 },
  { type = "dropout" },
  { type = "flatten" },
  { type = "linear", in = 76, out = 3 },
]
[flow.f]
[f]
files = { type = "files", path = "builtin:music", limit = 1 }
load = { type = "load_audio", in = "files", seconds = 0.01 }
data = { type = "batch", in = { audio = "load", name = "files.name" }, size = 1 }
net = { type = "forward", model = "net", in = "data.audio" }
[f.write]
type = "write_tensors"
in = { name = "data.name", audio = "data.audio", logits = "net" }
folder = "out"
"""


def safetensors_bytes(tensors):
    header, data = {}, b""
    for name, tensor in tensors.items():
        raw = tensor.numpy().tobytes()
        header[name] = {
            "dtype": {torch.float32: "F32", torch.int64: "I64"}[tensor.dtype],
            "shape": list(tensor.shape),
            "data_offsets": [len(data), len(data) + len(raw)],
        }
        data += raw
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def test_a_sequentials_state_dict_gives_its_output(flowrun, tmp_path):
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Conv1d(1, 4, 8, stride=4, bias=False),
        nn.BatchNorm1d(4),
        nn.GELU(),
        nn.MaxPool1d(3),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(76, 3),
    )
    net(torch.randn(2, 1, 240))  # Moves the running statistics.
    (tmp_path / "net.safetensors").write_bytes(safetensors_bytes(net.state_dict()))
    (tmp_path / "graph.toml").write_text(GRAPH)
    flowrun("graph.toml", cwd=tmp_path)

    audio_file = tmp_path / "out/music/000-audio.npy"
    audio = np.load(audio_file)
    assert audio.any()
    expected = net.eval()(torch.from_numpy(audio)[None])[0].detach().numpy()
    np.testing.assert_allclose(np.load(tmp_path / "out/music/000-logits.npy"), expected, atol=1e-5)

    numpys_own = io.BytesIO()
    np.save(numpys_own, audio)
    assert audio_file.read_bytes().startswith(numpys_own.getvalue())


def test_describe_prints_a_models_tree(flowrun):
    tree = flowrun("encodec", "--describe", "codec", "data=.", "model.codec.normalize=false").stdout
    rows = [line.split() for line in tree.splitlines()]
    assert rows[1] == ["codec", "encodec", "14851810"]
    assert ["13.lstm", "lstm", "512,", "layers", "2", "4202496"] in rows
    assert "encode: stride 320, upsampling 1. In input frames: past unbounded, lookahead 0" in tree
    assert "did you mean 'codec'" in flowrun("encodec", "--describe", "codek", status=2).stderr
    assert "models are codec, " in flowrun("encodec", "--describe", "x", status=2).stderr


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Causal(nn.Conv1d):
    def forward(self, x):
        lead = (self.kernel_size[0] - 1) * self.dilation[0] + 1 - self.stride[0]
        return super().forward(nn.functional.pad(x, (lead, 0)))


class CausalUp(nn.ConvTranspose1d):
    def forward(self, x):
        return super().forward(x)[..., : x.shape[-1] * self.stride[0]]


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x.permute(2, 0, 1))[0].permute(1, 2, 0)


class Attention(nn.ModuleDict):
    def forward(self, x):
        parts = (
            self[name](x).unflatten(2, (2, -1)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        return self["output"](
            nn.functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)
        )


class Mask(nn.Sequential):
    def forward(self, x):
        window = torch.hann_window(64)
        bins = torch.stft(
            nn.functional.pad(x[:, 0], (16, 32)),
            64,
            16,
            window=window,
            pad_mode="constant",
            return_complex=True,
        )
        gains = super().forward((bins.abs() ** 2 + 1e-10).log10() / 2)
        return torch.istft(bins * gains, 64, 16, window=window)[:, None, 16 : 16 + x.shape[-1]]


class Turn(nn.Module):
    def forward(self, x):
        return x.mT


def block(dilation):
    conv = nn.utils.weight_norm(Causal(4, 4, 3, dilation=dilation, groups=2))
    return nn.Sequential(Residual(nn.ELU(), conv))


NESTED = {
    """{ type = "conv1d", in = 1, out = 4, kernel = 8, stride = 4, padding = "causal" },
       { type = "repeat", times = 3, dilate = 2, layers = [{ type = "residual", layers = [
         { type = "elu" }, { type = "conv1d", out = 4, kernel = 3, groups = 2, padding = "causal", weight_norm = true }] }] },
       { type = "residual", layers = [{ type = "lstm" }, { type = "conv1d", out = 4, kernel = 5, padding = "same" }] },
       { type = "conv_transpose1d", out = 2, kernel = 8, stride = 4, groups = 2, padding = "causal" },
       { type = "conv1d", out = 1, kernel = 1 }""": lambda: nn.Sequential(  # noqa: E501
        Causal(1, 4, 8, 4),
        nn.Sequential(*map(block, (1, 2, 4))),
        Residual(Recurrent(4, 4), nn.Conv1d(4, 4, 5, padding="same")),
        CausalUp(4, 2, 8, 4, groups=2),
        nn.Conv1d(2, 1, 1),
    ),
    """{ type = "spectral_mask", in = 1, n_fft = 64, hop = 16, layers = [
         { type = "conv1d", out = 33, kernel = 1 }, { type = "sigmoid" }] }""": lambda: (
        nn.Sequential(Mask(nn.Conv1d(33, 33, 1), nn.Sigmoid()))
    ),
    """{ type = "conv1d", in = 1, out = 4, kernel = 100, stride = 100 }, { type = "transpose" },
       { type = "residual", layers = [{ type = "rms_norm" }, { type = "attention", heads = 2 }] },
       { type = "transpose" }, { type = "conv_transpose1d", out = 1, kernel = 100, stride = 100 }""": lambda: (  # noqa: E501
        nn.Sequential(
            nn.Conv1d(1, 4, 100, 100),
            Turn(),
            Residual(
                nn.RMSNorm(4, 1e-6),
                Attention({name: nn.Linear(4, 4) for name in ("query", "key", "value", "output")}),
            ),
            Turn(),
            nn.ConvTranspose1d(4, 1, 100, 100),
        )
    ),
}


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("layers", NESTED, ids=["convolutions", "mask", "attention"])
def test_nested_layers_equal_pytorchs_piece_by_piece(run_nodes, tmp_path, layers):
    torch.manual_seed(0)
    net, audio = NESTED[layers](), 0.1 * torch.randn(1, 1, 28_000)
    (tmp_path / "net.safetensors").write_bytes(safetensors_bytes(net.state_dict()))
    soundfile.write(tmp_path / "in.wav", audio[0, 0], 8000, "FLOAT")
    run_nodes(f"""
        files = {{ type = "audio_pieces", path = "in.wav", rate = 8000, channels = 1, seconds = 1 }}
        data  = {{ type = "batch", in = {{ audio = "files.audio", length = "files.length" }}, size = 1 }}
        net   = {{ type = "forward", model = "net", in = "data.audio" }}
        write = {{ type = "write_recording", in = {{ audio = "audio(net, 8000)", length = "data.length" }}, path = "out.wav" }}
        [model]
        net = {{ type = "layers", weights = "net.safetensors", layers = [{layers}] }}
    """)  # noqa: E501
    np.testing.assert_allclose(
        soundfile.read(tmp_path / "out.wav")[0], net(audio)[0, 0].detach(), atol=1e-5
    )


@pytest.mark.parametrize(
    ("layer", "said"),
    [
        (
            '{type="residual", layers=[{type="conv1d", out=4, kernal=3}]}',
            "layer 1.0 (conv1d): there is no option 'kernal'",
        ),
        (
            '{type="residual", layers=[{type="conv1d", out=4, kernel=3}]}',
            "its layers must keep the shape",
        ),
        ('{type="conv1d", out=4, kernel=3, groups=3}', "groups = 3 does not divide"),
        ('{type="conv1d", out=4, kernel=3, padding="left"}', '"same" or "causal"'),
        (
            '{type="repeat", times=999, layers=['
            '{type="repeat", times=999, layers=[{type="relu"}]}]}',
            "more than 10000 layers",
        ),
    ],
)
def test_a_mistake_in_nested_layers_is_named(flowrun, tmp_path, layer, said):
    model = (
        f'model.codec={{type="layers", layers=[{{type="conv1d", in=1, out=4, kernel=1}}, {layer}]}}'
    )
    wires = ['train.fake.in={input="data.audio"}', "train.loss.in=mean(fake)"]
    assert said in flowrun("autoencoder", model, *wires, cwd=tmp_path, status=2).stderr
