"""Weights as other programs save them, and codecs of an unusual shape."""

import numpy as np
import pytest
import soundfile
import torch
from safetensors.numpy import save_file
from sounds import record, tone

TIED = """
import torch

class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = torch.nn.Conv1d(1, 1, 1, bias=False)
        self.decode = torch.nn.Conv1d(1, 1, 1, bias=False)
        self.decode.weight = self.encode.weight

    def forward(self, x):
        return self.decode(self.encode(x))
"""
SHOW_TIED = """
format = 1
model.net = { type = "python", class = "tied.py:Tied", weights = "tied.safetensors" }
flow.show = { outputs = { gain = "sum(net)" } }
show.net = { type = "forward", model = "net", in = "ones([1, 1, 1])" }
"""


@pytest.mark.parametrize("names", [["decode"], ["encode"], ["decode", "encode"]])
def test_tied_weights_load_under_any_of_their_names(flowrun, tmp_path, names):
    (tmp_path / "tied.py").write_text(TIED)
    (tmp_path / "graph.toml").write_text(SHOW_TIED)
    tensors = {f"{name}.weight": np.full((1, 1, 1), 3, "f4") for name in names}
    save_file(tensors, tmp_path / "tied.safetensors")
    assert "gain = 9\n" in flowrun("graph.toml", cwd=tmp_path).stdout


def test_a_pickle_is_called_one(codec, tmp_path):
    torch.save({"bias": torch.zeros(4)}, tmp_path / "g_00100000")
    assert "pickle" in codec("export", init="g_00100000", output="model", status=2).stderr


def test_a_codec_without_a_quantizer_reconstructs(flowrun, codec, tmp_path):
    flowrun("autoencoder", "--preset", "tiny", "steps=1", "--out", "run", cwd=tmp_path)
    record(tmp_path / "in.wav", tone(300, 0.5, 24_000), 24_000)
    codec("reconstruct", init="run", input="in.wav", output="out.wav")
    audio, rate = soundfile.read(tmp_path / "out.wav")
    assert len(audio) == rate // 2
    assert audio.any()
