"""A torch.nn.Module as a model."""

import json

import pytest
import torch
from safetensors.torch import load_file

NETS = """
import random
import torch
from torch import nn
from widths import WIDTH

class Busy(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.utils.parametrizations.weight_norm(nn.Conv1d(1, WIDTH, 5, padding=2))
        self.norm = nn.BatchNorm1d(WIDTH)
        self.drop = nn.Dropout(0.1)
        self.outer = nn.Conv1d(WIDTH, 1, 1)
        self.unused = nn.Linear(2, 2)
        self.frozen = nn.Parameter(torch.ones(1), requires_grad=False)
        self.register_buffer("calls", torch.ones(1))

    def forward(self, x):
        hidden = self.drop(self.norm(self.inner(x)))
        result = self.outer(hidden) * self.frozen * self.calls / self.calls + 1e-3 * random.random()
        if self.training:
            self.calls = self.calls + 1
        return result, hidden.square().mean()

class Broken(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.gain, self.how = nn.Parameter(torch.ones(1)), how

    def forward(self, audio):
        if self.how == "raise":
            return 1 / 0
        if self.how == "in place":
            return audio.mul_(2) * self.gain
        return {"sound": audio * self.gain}
"""

GRAPH = """
format = 1
extends = "autoencoder"
[model.codec]
type = "python"
class = "nets.py:Busy"
outputs = ["audio", "energy"]
[model.mean]
copy_of = "codec"
[train.average]
type = "ema"
after = "update"
from = "codec"
to = "mean"
in.decay = 0.5
[train.log]
in.energy = "fake.energy"
"""


pytestmark = pytest.mark.usefixtures("python_models")


@pytest.fixture
def graph(tmp_path):
    folder = tmp_path / "mine"
    folder.mkdir()
    (folder / "nets.py").write_text(NETS)
    (folder / "widths.py").write_text("WIDTH = 4")
    (folder / "graph.toml").write_text(GRAPH)
    return folder / "graph.toml"


def test_it_is_trained_averaged_and_resumed_bit_for_bit(flowrun, graph, tmp_path):
    common = ["steps=60", "batch=2", "optimizer.main.lr=0.02"]
    flowrun(graph, *common, "--out", tmp_path / "whole")
    flowrun(graph, *common, "--out", tmp_path / "paused", "--stop-at", 7)
    flowrun(tmp_path / "paused/graph.toml", "--out", tmp_path / "paused", cwd="/")
    whole, paused = (tmp_path / run / "checkpoints/latest" for run in ("whole", "paused"))
    for name in ("codec", "mean", "optimizer.main"):
        file = f"{name}.safetensors"
        assert (whole / file).read_bytes() == (paused / file).read_bytes(), name

    codec, mean = (load_file(whole / f"{name}.safetensors") for name in ("codec", "mean"))
    assert codec["calls"].item() == 61
    assert codec["norm.num_batches_tracked"].item() == 60
    assert codec["frozen"].item() == 1
    assert not torch.equal(mean["outer.weight"], codec["outer.weight"])
    assert torch.allclose(mean["outer.weight"], codec["outer.weight"], atol=0.05)
    lines = [json.loads(line) for line in (tmp_path / "whole/metrics.jsonl").open()]
    assert lines[-1]["train/loss"] < 0.5 * lines[0]["train/loss"]
    assert lines[-1]["train/energy"] > 0


def test_a_resume_notices_edited_code_but_no_comment(flowrun, graph, tmp_path):
    command = [graph, "--preset", "tiny", "--out", tmp_path / "run", "--stop-at"]
    flowrun(*command, 2)
    (graph.parent / "widths.py").write_text("# Of the hidden layer.\nWIDTH  =  4\n")
    flowrun(*command, 4)
    (graph.parent / "widths.py").write_text("WIDTH = 2 + 2")
    assert "widths.py" in flowrun(*command, 6, status=2).stderr
    flowrun(*command, 6, "--accept-changes")


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("raise", ["Traceback", 'nets.py", line 32, in forward', "ZeroDivisionError"]),
        ("in place", ["changed an input in place"]),
        ("misnamed", ["the graph reads 'audio', but it returned: sound"]),
    ],
)
def test_a_failing_call_names_its_node_and_cause(flowrun, graph, tmp_path, how, said):
    broken = [f"model.codec.class={graph.parent}/nets.py:Broken", f"model.codec.args.how={how}"]
    errors = flowrun(graph, *broken, cwd=tmp_path, status=2).stderr
    for part in ["train.fake", *said]:
        assert part in errors


def test_checking_finds_a_missing_file_and_runs_no_python(flowrun, graph):
    (graph.parent / "nets.py").write_text("raise SystemExit(9)")
    flowrun(graph, "--check")
    (graph.parent / "nets.py").unlink()
    assert "there is no file 'nets.py'" in flowrun(graph, "--check", status=2).stderr
