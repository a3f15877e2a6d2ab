"""Python functions as nodes, and how wires reach Python's arguments."""

import runpy
import subprocess

import numpy as np
import pytest
import soundfile
import torch
from manual import follow
from ranks import assert_same_bits, assert_same_up_to_rounding, metrics, write_clips
from safetensors.torch import load_file

FUNCTIONS = """
import itertools, os, pathlib, random, time
import numpy as np
import torch

def shake(audio, by):
    noisy = audio + by * torch.randn_like(audio)
    return noisy.numpy() * np.random.uniform(0.5, 1) * random.random()

def distance(real, fake):
    return {"loss": (real - fake).square().mean(), "peak": np.float64(fake.detach().abs().max())}

def picky(audio):
    if audio.shape[-1] == 1234:
        raise ValueError("not this one")
    return audio[:, :1000]

calls = itertools.count()

def meet(audio):
    # After the rehearsal's items, it waits for a call in another process.
    pathlib.Path(f"process-{os.getpid()}").touch()
    for _ in range(3000 * (next(calls) == 9)):
        if len(list(pathlib.Path().glob("process-*"))) < 2:
            time.sleep(0.01)
    return audio

def stop(audio):
    breakpoint()
    return audio

def halve(audio):
    return audio[..., ::2]

class Noisy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = torch.nn.Conv1d(1, 4, 1), torch.nn.Conv1d(4, 1, 1)
        self.again = self.first

    def forward(self, x):
        hidden = torch.nn.functional.dropout(self.first(x) + self.again(x), 0.2, self.training)
        return self.last(hidden + 0.1 * torch.randn(len(x), 1, x.shape[-1], device=x.device))

class Silencer(torch.nn.Module):
    def forward(self, x):
        return 0 * x if self.training else x
"""

GRAPH = """
format = 1
model.net   = { type = "python", class = "mine.py:Noisy" }
optimizer.o = { type = "adam", models = ["net"], lr = 0.01 }
flow.train  = { steps = 6 }
[train]
files    = { type = "files", path = "clips" }
load     = { type = "load_audio", in = "files", seconds = 0.1 }
shaken   = { type = "python", function = "mine.py:shake", in = "load", args.by = 0.1 }
data     = { type = "batch", in = { x = "shaken", y = "load" }, size = 3 }
fake     = { type = "forward", model = "net", in.x = "data.x" }
judge    = { type = "python", function = "mine.py:distance", in.fake = "fake", in.real = "data.y" }
backward = { type = "backward", in = "judge.loss", optimizer = "o" }
update   = { type = "update", in = "backward" }
log      = { type = "log", in = { loss = "judge.loss", input = "rms(data.x)" } }
"""


@pytest.fixture
def train(flowrun, python_models, tmp_path):
    (tmp_path / "mine.py").write_text(FUNCTIONS)
    (tmp_path / "graph.toml").write_text(GRAPH)
    write_clips(tmp_path / "clips", 6, 1)

    def run(out, *settings, status=0):
        result = flowrun(
            "graph.toml", "--threads", 1, "--out", out, *settings, cwd=tmp_path, status=status
        )
        return result.stderr if status else tmp_path / out

    return run


def test_threads_resumes_and_ranks_change_no_draw(train):
    whole = train("whole", "--data-threads", 3)
    train("paused", "--serial", "--stop-at", 2)
    assert_same_bits(train("paused", "--data-threads", 1), whole)
    assert len({metrics(whole)[step, "train/input"] for step in range(1, 7)}) == 6
    assert_same_up_to_rounding(train("ranks", "--ranks", 2), whole, tolerance=1e-4)


def test_a_functions_loss_has_the_gradient_of_an_expression(train):
    by_function = train("function", "train.log.in.peak=judge.peak")
    by_wire = train(
        "wire", "train.log.in.peak=max(abs(fake))", "train.backward.in=mean((fake - data.y) ** 2)"
    )
    assert_same_up_to_rounding(by_function, by_wire, tolerance=1e-5)


def test_items_go_through_several_processes_at_once(train, tmp_path):
    train(
        "run",
        'train.shaken={type="python", function="mine.py:meet", in="load"}',
        "--data-threads",
        2,
    )
    assert len(list(tmp_path.glob("process-*"))) > 1


def test_an_exception_names_the_item(train, tmp_path):
    soundfile.write(tmp_path / "clips/odd.wav", np.full(1234, 0.1), 24_000)
    picky = 'train.shaken={type="python", function="mine.py:picky", in="load"}'
    whole = 'train.load={type="load_audio", in="files"}'
    errors = train("run", picky, whole, "train.data.in.y=shaken", status=2)
    for part in ["train.shaken", "odd.wav", "in picky", "ValueError: not this one"]:
        assert part in errors


@pytest.mark.parametrize(
    ("wires", "said"),
    [
        (
            '{ faek = "fake", real = "data.y" }',
            "the wire 'faek' fits no argument of distance(real, fake); did you mean 'fake'?",
        ),
        ('{ a = "fake", b = "data.y" }', "the wire 'b' fits no argument of distance(real, fake)"),
        ('{ fake = "fake" }', "no wire gives the argument 'real' of distance(real, fake)"),
    ],
)
def test_a_wire_that_fits_no_argument_is_named(train, wires, said):
    assert said in train("run", f"train.judge.in={wires}", status=2)


def test_a_module_without_weights_augments_in_train_mode(train):
    model = 'model.quiet={type="python", class="mine.py:Silencer"}'
    node = 'train.quiet={type="forward", after="data", model="quiet", in.x="data.x"}'
    assert metrics(train("run", model, node, "train.log.in.left=rms(quiet)"))[1, "train/left"] == 0


def test_audio_gives_a_tensor_its_rate(train, run_nodes, tmp_path):
    run_nodes("""
        files = { type = "files", path = "clips/00.wav" }
        load  = { type = "load_audio", in = "files", seconds = 0.1 }
        data  = { type = "batch", in = { audio = "load", name = "files.name" }, size = 1 }
        half  = { type = "python", function = "mine.py:halve", in = "data.audio" }
        write = { type = "write_recording", in = { audio = "audio(half, 12_000)", length = 1200 }, path = "half.wav" }
    """)  # noqa: E501
    info = soundfile.info(tmp_path / "half.wav")
    assert (info.samplerate, info.frames) == (12_000, 1200)


def test_a_breakpoint_above_the_batch_has_the_terminal(train, bin_dir, tmp_path):
    stop = 'train.shaken={type="python", function="mine.py:stop", in="load"}'
    command = [bin_dir / "flowrun", "graph.toml", "--serial", "flow.train.steps=1", stop]
    typed = "p audio.shape\ncontinue\n" * 20
    result = subprocess.run(
        command, cwd=tmp_path, input=typed, capture_output=True, text=True, check=True, timeout=300
    )
    assert "(Pdb) torch.Size([1, 2400])" in result.stdout


def test_the_manuals_graph_trains_as_its_script_does(
    python_models, flowrun, source_dir, bin_dir, tmp_path, monkeypatch
):
    follow(source_dir / "docs/guides/pytorch.md", tmp_path, bin_dir)
    in_order = ["gan.toml", "train.files.shuffle=false", "train.load.crop=start", "--out", "fixed"]
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path("train.py")
    start = tmp_path / "runs/gan/checkpoints/latest"
    flowrun(*in_order, f"init={start}", "flow.train.steps=4", cwd=tmp_path)

    nets = {"g": script["Generator"](), "d": script["critic"]()}
    for name, net in nets.items():
        net.load_state_dict(load_file(start / f"{name}.safetensors"))
    crops = [soundfile.read(file, 4000, dtype="float32")[0] for file in script["Crops"].files]
    script["train"](*nets.values(), 2 * torch.from_numpy(np.stack(crops))[:, None].split(4))
    for name, net in nets.items():
        trained = load_file(tmp_path / f"fixed/checkpoints/latest/{name}.safetensors")
        torch.testing.assert_close(trained, net.state_dict())
