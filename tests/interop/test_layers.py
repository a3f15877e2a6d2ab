"""A `layers` model with PyTorch's own weights, and its .npy output as NumPy reads it."""

import io
import json
import struct

import numpy as np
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
