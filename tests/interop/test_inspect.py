"""--inspect."""

import re

import pytest
import torch
from ranks import files_of, metrics, write_clips
from safetensors.torch import load_file
from torch.nn.functional import conv1d

TINY = ["encodec", "--preset", "tiny", "log_every=1"]
NET = """
format = 1
[model.net]
type = "layers"
layers = [
  { type = "conv1d", in = 1, out = 4, kernel = 3 },
  { type = "relu" },
  { type = "linear", in = 7, out = 2 },
]
[flow.look]
outputs = { mean = "mean(out)" }
[look]
x = "normal([2, 1, 10])"
out = { type = "forward", model = "net", in.input = "x" }
"""


def looking_at(*names):
    return [word for name in names for word in ("--inspect", name)]


@pytest.fixture(scope="module")
def trained(flowrun, tmp_path_factory):
    run = tmp_path_factory.mktemp("inspect") / "run"
    flowrun(*TINY, "--out", run)
    return run


@pytest.mark.parametrize("step", [3, 11, 14])
def test_a_chosen_step_has_the_values_that_training_had(flowrun, trained, tmp_path, step):
    before = files_of(trained)
    names = looking_at("mel", "fake.commitment")
    flowrun(*TINY, "--out", trained, *names, "--at", step, "--save", tmp_path / "a.safetensors")
    saved, logged = load_file(tmp_path / "a.safetensors"), metrics(trained)
    assert saved.keys() == {"mel.loss", "fake.commitment"}
    assert saved["mel.loss"].item() == pytest.approx(logged[step, "train/mel"], rel=1e-7)
    assert files_of(trained) == before


def test_it_reaches_every_lane_and_flow_without_a_run_folder(flowrun, tmp_path):
    names = looking_at("load", "data", "judge", "valid.means", "codec.encoder", "critic")
    printed = flowrun(*TINY, *names, cwd=tmp_path).stdout
    for line in (
        r"load.audio: float32 \[1, 2400\] at 24000 Hz, for \w+/\d+",
        r"data.audio: float32 \[2, 1, 2400\] at 24000 Hz",
        r"judge/on_fake.features.4: float32 \[2, 4, 34, 17\]",
        r"valid.means.mel_distance: [\d.]+",
        r"codec.encoder\S*@fake: float32 \[2, 8, 30\]",
        r"critic.discriminators.0.convs.0.conv@judge/on_real: .*",
    ):
        assert re.search(f"^{line}$", printed, re.MULTILINE), line
    assert list(tmp_path.iterdir()) == []


def test_a_layers_output_is_shown_although_the_step_then_fails(flowrun, tmp_path):
    (tmp_path / "net.toml").write_text(NET)
    names = looking_at("x", "net", "net.0.weight", "net.0.bias")
    result = flowrun("net.toml", *names, "--save", "a.safetensors", cwd=tmp_path, status=2)
    assert "layer 2 (linear) failed" in result.stderr
    saved = load_file(tmp_path / "a.safetensors")
    expected = conv1d(saved["x.value"], saved["net.0.weight"], saved["net.0.bias"]).relu()
    torch.testing.assert_close(saved["net.1@out"], expected)
    figures = (expected.mean(), expected.std(correction=0), expected.max())
    line = "mean {:.4g}  std {:.4g}  min 0  max {:.4g}".format(*figures)
    zeros = 100 * (expected == 0).double().mean()
    assert f"net.1@out: float32 [2, 4, 8]\n  {line}  zeros {zeros:.3g}%" in result.stdout


def test_statistics_leave_out_padding_and_count_what_is_not_finite(run_nodes, tmp_path):
    write_clips(tmp_path / "clips", 2, seed=1)
    nodes = """
        files = { type = "files", path = "clips" }
        load = { type = "load_audio", in = "files" }
        data = { type = "batch", in.audio = "load", size = 2 }
        one = "data.audio * 0 + 1"
        bad = "cat([log(zeros([2])), sqrt(-ones([3])), ones([1])], 0)"
        log = { type = "log", in = { one = "one", bad = "bad" } }
        """
    printed = run_nodes(nodes, *looking_at("one", "bad")).stdout
    assert "padded\n  mean 1  std 0  min 1  max 1\n" in printed
    assert "mean 1  std 0  min 1  max 1  NaN 3  infinite 2\n" in printed


def test_a_python_models_layers_go_by_their_names(python_models, flowrun, tmp_path):
    (tmp_path / "net.py").write_text(
        "from torch import nn\n"
        "def net(): return nn.Sequential(nn.Conv1d(1, 4, 3), nn.ReLU(inplace=True))"
    )
    graph = re.sub(r'(?s)type = "layers".*?\n]', 'type = "python"\nclass = "net.py:net"', NET)
    (tmp_path / "net.toml").write_text(graph)
    flowrun("net.toml", *looking_at("net.0", "out"), "--save", "a.safetensors", cwd=tmp_path)
    saved = load_file(tmp_path / "a.safetensors")
    assert saved["net.0@out"].min() < 0
    assert saved["net.0@out"].relu().equal(saved["out.value"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--inspect", "fkae"], "the nearest are fake"),
        (["--inspect", "codec.encodr"], "codec.encoder"),
        (["--inspect", "fake", "--at", 21], "ends at step 20"),
        (["--inspect", "score", "--at", 3], "score gave no output"),
        (["--inspect", "speed", "augment=false"], "never runs"),
        (["--inspect", "fake", "--at", 3, "lr=1"], "started differently"),
        (["--inspect", "fake", "--save", "a.npy"], ".safetensors"),
        (["--at", 3], "--inspect"),
    ],
)
def test_a_mistake_is_named(flowrun, trained, arguments, message):
    assert message in flowrun(*TINY, "--out", trained, *arguments, status=2).stderr
