"""The subgraphs for early stopping and for lowering the rate on a plateau."""

import pytest
import torch
from ranks import assert_same_bits, metrics

SCORES = [5, 4, 4.5, 3.95, 4, 3, 3, 3.2, 3.1, 3.3, 3, 2.95, 4, 4, 4, 4]
GRAPH = f"""
format = 1
include = ["lib/early_stopping.toml", "lib/plateau.toml"]
params = {{ patience = 99, sign = 1, better = "lowest" }}
model.net = {{ type = "layers", layers = [{{ type = "linear", in = 1, out = 1 }}] }}
optimizer.main = {{ type = "adam", models = ["net"], lr = "0.1 * state.lr_scale" }}
flow.train = {{ steps = {len(SCORES)}, until = "out_of_patience(${{patience}})" }}
[train]
out = {{ type = "forward", model = "net", in.input = "ones([1, 1])" }}
backward = {{ type = "backward", in = "mean(out)", optimizer = "main" }}
update = {{ type = "update", in = "backward" }}
score = "${{sign}} * at({SCORES}, step)"
stop = {{ type = "early_stopping", in = "score", margin = 0.1, better = "${{better}}" }}
slow.type = "plateau"
slow.in = "score"
slow.patience = 1
slow.floor = 0.1
slow.margin = 0.1
slow.better = "${{better}}"
log = {{ type = "log", in.lr = "update.lr" }}
"""


@pytest.fixture
def train(flowrun, tmp_path):
    (tmp_path / "graph.toml").write_text(GRAPH)
    return lambda *arguments: flowrun("graph.toml", *arguments, cwd=tmp_path).stdout


@pytest.mark.parametrize("arguments", [[], ["sign=-1", "better=highest"]])
def test_the_rate_falls_as_in_pytorch(train, tmp_path, arguments):
    assert "because" not in train(*arguments, "--out", "run")
    optimizer = torch.optim.SGD([torch.zeros(1)], 0.1)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, factor=0.5, patience=1, threshold=0.1, threshold_mode="abs", min_lr=0.01
    )
    expected = []
    for score in SCORES:
        expected.append(optimizer.param_groups[0]["lr"])
        scheduler.step(score)
    assert list(metrics(tmp_path / "run").values())[1::2] == pytest.approx(expected)
    assert expected[-1] == 0.01


def test_a_run_out_of_patience_says_why_and_goes_on_with_more(train, tmp_path):
    printed = train("patience=3", "--out", "run")
    assert "Finished at step 5," in printed
    assert "state.scores_without_gain >= 3, as state.scores_without_gain is 3" in printed
    assert "Finished at step 10," in train("patience=4", "--out", "run")
    train("patience=4", "--out", "whole")
    assert_same_bits(tmp_path / "run", tmp_path / "whole")
