"""Python models and ranks give the step of one plain process, with or without padding."""

import json

import numpy as np
import pytest
import soundfile
import torch
from ranks import (
    assert_same_bits,
    assert_same_up_to_rounding,
    by_hand,
    metrics,
    saved_step,
    started,
    tensors,
    write_clips,
)
from safetensors.torch import load_file

NETS = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, norm=False, last=False):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(4, eps=1e-3) if norm else nn.Identity()
        if last:
            self.to(memory_format=torch.channels_last)

    def forward(self, x):
        return self.norm(self.conv(x.reshape(len(x), 4, 10, -1))).reshape(x.shape)

class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.count = nn.Parameter(torch.ones(1)), 0
        self.register_buffer("calls", torch.zeros(()), persistent=False)

    def forward(self, x):
        self.calls += 1
        self.count += 2
        return {"y": x * self.gain * self.calls / self.count, "calls": self.calls + self.count}

class Centring(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.full([1], 3.0))

    def forward(self, x):
        return self.gain * (x.abs() - x.abs().mean(-1, keepdim=True))

    def masked(self, x, lengths):
        return self.gain * (x.abs() - x.abs().sum(-1, keepdim=True) / lengths.view(-1, 1, 1))
"""

GRAPH = """
format = 1
model.net   = { type = "python", class = "nets.py:Net" }
optimizer.o = { type = "adam", models = ["net"], lr = 0.01 }
flow.train  = { steps = 4 }
[train]
files    = { type = "files", path = "clips", shuffle = false }
load     = { type = "load_audio", in = "files", seconds = 0.1, crop = "start" }
data     = { type = "batch", in.x = "load", size = 3 }
y        = { type = "forward", model = "net", in.input = "data.x" }
backward = { type = "backward", in = "mean((y - data.x) ** 2)", optimizer = "o" }
update   = { type = "update", in = "backward" }
log      = { type = "log", in.loss = "backward.loss" }
"""

STOCK = 'model.net={type="layers", layers=[{type="conv1d", in=1, out=1, kernel=1}]}'
PADDED = 'train.load={type="load_audio", in="files", seconds=0.2}'


@pytest.fixture
def train(flowrun, request, tmp_path):
    """Runs the graph with these settings, and returns its run folder."""
    (tmp_path / "nets.py").write_text(NETS)
    (tmp_path / "graph.toml").write_text(GRAPH)
    write_clips(tmp_path / "clips", 6, 1)

    def run(out, *settings):
        if STOCK not in settings:
            request.getfixturevalue("python_models")
        flowrun("graph.toml", "--threads", 1, "--out", out, *settings, cwd=tmp_path)
        return tmp_path / out

    return run


def test_batch_norm_on_ranks_and_channels_last_weights_change_nothing(train):
    plain = train("plain", "model.net.args={norm=true}")
    other = train("other", "model.net.args={norm=true, last=true}", "--ranks", 2)
    assert_same_up_to_rounding(other, plain, tolerance=1e-4)


def test_what_a_module_counts_survives_rehearsal_padding_and_pause(train):
    settings = ["model.net.class=nets.py:Counting", "train.log.in.calls=y.calls", PADDED]
    whole = train("whole", *settings)
    train("paused", *settings, "--stop-at", 2)
    assert_same_bits(train("paused", *settings), whole)
    assert [metrics(whole)[step, "train/calls"] for step in (1, 4)] == [3, 12]
    assert load_file(whole / "checkpoints/latest/net.safetensors").keys() == {"gain"}


@pytest.mark.parametrize("how", [["--ranks", 2], ["train.y.model=net.masked"]])
def test_a_module_sees_no_padding(train, tmp_path, how):
    run = train("run", "model.net.class=nets.py:Centring", PADDED, *how)
    clips = [torch.tensor(soundfile.read(tmp_path / f"clips/0{n}.wav")[0]) for n in range(3)]
    losses = [(3 * (x.abs() - x.abs().mean()) - x).square().mean() for x in clips]
    assert metrics(run)[1, "train/loss"] == pytest.approx(np.mean(losses), rel=1e-5)


def test_ranks_have_a_manifests_lists_and_numbers(train, tmp_path):
    rows = [
        {"path": f"clips/0{n}.wav", "box": [n, n + 0.5], "size": [2, 0.25][n % 2]} for n in range(6)
    ]
    (tmp_path / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    settings = [STOCK, "train.files.path=list.jsonl", "train.data.size=2"]
    settings += ["train.data.in.box=files.box", "train.data.in.number=files.size"]
    settings += ["train.log.in.edge=at(at(data.box, 1), 1)", "train.log.in.sum=sum(data.number)"]
    logged = metrics(train("run", *settings, "--ranks", 2))
    assert (logged[2, "train/edge"], logged[2, "train/sum"]) == (3.5, 2.25)


def test_ranks_whose_logged_numbers_differ_still_save(train, bin_dir, tmp_path, monkeypatch):
    # Each rank works out this loss for itself, and they round it differently.
    loss = 'train.own={type="mel_loss", after="y", in={real="flip(data.x, 0)", fake="flip(y, 0)"}}'
    settings = [STOCK, loss, "train.log.in.own=own", "train.log.every=4", "--stop-at", 3]
    monkeypatch.chdir(tmp_path)
    lead, other = by_hand(2)
    command = [bin_dir / "flowrun", "graph.toml", "--threads", 1, "--out", "run", *settings]
    with started(command, [{**lead, "FLOWRUN_KERNELS": "aten"}, other]) as ranks:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    assert saved_step(tmp_path / "run") == 3
    assert tensors(tmp_path / "run")["run.observers", "log.own"][1] == 3
