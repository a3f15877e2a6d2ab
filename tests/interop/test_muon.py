"""The optimizer `muon` beside PyTorch's Muon and AdamW."""

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import conv1d

GRAPH = """format = 1
flow.train.steps = 4
[model.net]
type   = "layers"
layers = [
  { type = "conv1d", in = 16, out = 64, kernel = 1 },
  { type = "conv1d", in = 64, out = 16, kernel = 1 },
  { type = "conv1d", in = 16, out = 2, kernel = 1 },
]
[optimizer.main]
type   = "muon"
models = ["net"]
lr     = 0.01
decay  = 0.5
[train]
x        = "normal([1, 16, 256], 0)"
y        = { type = "forward", model = "net", in = "x" }
backward = { type = "backward", in = "mean((y - slice(x, 1, 0, 2)) ** 2)", optimizer = "main" }
update   = { type = "update", in = "backward" }
"""


def weights_after(flowrun, folder, steps, *arguments):
    (folder / "muon.toml").write_text(GRAPH)
    flowrun("muon.toml", "--out", "run", "--stop-at", steps, *arguments, cwd=folder)
    return load_file(folder / "run/checkpoints/latest/net.safetensors")


@pytest.mark.parametrize("with_adam", [[], ["net.1"]])
def test_steps_across_a_resume_are_pytorchs(flowrun, tmp_path, with_adam, monkeypatch):
    # PyTorch orthogonalizes in bfloat16, whose rounding would hide a mistake.
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    start, _, end = (
        weights_after(flowrun, tmp_path, steps, f"optimizer.main.with_adam={with_adam}")
        for steps in (0, 2, 4)
    )
    theirs = {name: it.squeeze(-1).clone().requires_grad_() for name, it in start.items()}
    matrices = ["0.weight"] if with_adam else ["0.weight", "1.weight"]
    rest = [it for name, it in theirs.items() if name not in matrices]
    settings = {"lr": 0.01, "weight_decay": 0.5}
    optimizers = [
        torch.optim.Muon(
            [theirs[it] for it in matrices], adjust_lr_fn="match_rms_adamw", **settings
        ),
        torch.optim.AdamW(rest, **settings),
    ]
    flowrun("muon.toml", "--inspect", "x", "--save", "x.safetensors", cwd=tmp_path)
    (x,) = load_file(tmp_path / "x.safetensors").values()
    for _ in range(4):
        y = x
        for layer in range(3):
            y = conv1d(y, theirs[f"{layer}.weight"][..., None], theirs[f"{layer}.bias"])
        (y - x[:, :2]).square().mean().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    for name, weight in theirs.items():
        change = weight.detach() - start[name].squeeze(-1)
        error = (end[name].squeeze(-1) - weight.detach()).norm() / change.norm()
        assert error < 1e-3, name
