"""DeepPrivacy2 and rRCM as people run them."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from ranks import assert_same_bits, metrics, tensors
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

TINY = ["--preset", "tiny", "--device", "cpu", "--threads", 1]


@pytest.fixture(scope="module")
def runs(flowrun, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for recipe in ["deep_privacy2", "rrcm"]:
        assert flowrun(recipe, *TINY, "--out", folder / recipe).stderr == ""
    return folder


@pytest.mark.parametrize("recipe", ["deep_privacy2", "rrcm"])
def test_serial_and_resumed_runs_give_the_same_bits(flowrun, runs, tmp_path, recipe):
    flowrun(recipe, *TINY, "--serial", "--out", tmp_path / "serial")
    flowrun(recipe, *TINY, "--stop-at", 7, "--out", tmp_path / "resumed")
    flowrun(recipe, *TINY, "--data-threads", 3, "--out", tmp_path / "resumed")
    assert_same_bits(tmp_path / "serial", runs / recipe)
    assert_same_bits(tmp_path / "resumed", runs / recipe)


def test_grids_reach_tensorboard_and_the_report(runs):
    events = EventAccumulator(str(runs / "deep_privacy2")).Reload()
    shown = events.Images("valid/look/grid")
    assert [image.step for image in shown] == [0, 6, 12]
    assert (
        shown[-1].encoded_image_string
        == (runs / "deep_privacy2/images/valid-look-00000012.png").read_bytes()
    )
    assert "valid/look" in (runs / "deep_privacy2/report.html").read_text()


def test_a_new_run_starts_from_the_average_generator(flowrun, runs, tmp_path):
    flowrun("deep_privacy2", *TINY, f"init={runs / 'deep_privacy2'}", "steps=0", "--out", tmp_path)
    before, after = tensors(runs / "deep_privacy2"), tensors(tmp_path)
    for ours, theirs in [("g", "g_ema"), ("g_ema", "g_ema"), ("d", "d")]:
        assert all(
            np.array_equal(after[ours, name], before[theirs, name])
            for model, name in after
            if model == ours
        )


def test_inpaint_changes_the_holes_and_nothing_else(flowrun, runs, tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (50, 90, 3), np.uint8)
    holes = np.zeros((50, 90), bool)
    holes[5:20, 10:22] = holes[40:, 80:] = True
    for name, content in [
        ("in/a", image),
        ("other/a", np.where(holes[..., None], 9, image)),
        ("masks/a", holes),
    ]:
        (tmp_path / name).parent.mkdir()
        Image.fromarray(content).save(tmp_path / f"{name}.png")
    (tmp_path / "in/a.json").write_text(json.dumps({"boxes": [[10, 5, 22, 20], [80, 40, 99, 99]]}))

    def fill(*arguments, source="in", status=0):
        common = [
            f"init={runs / 'deep_privacy2'}",
            f"input={source}",
            "output=out",
            "--overwrite",
            "--flow",
            "inpaint",
        ]
        result = flowrun("deep_privacy2", *common, *arguments, cwd=tmp_path, status=status)
        return result.stderr if status else np.asarray(Image.open(tmp_path / "out/a.png"))

    masked = fill("masks=masks")
    for filled in [fill(), masked]:
        assert np.array_equal((filled != image).any(2), holes)
    assert np.array_equal(fill("masks=masks", source="other"), masked)
    assert not np.array_equal(fill("masks=masks", "seed=1"), masked)
    assert np.array_equal(fill("truncation=0"), fill("truncation=0", "seed=1"))
    assert (fill("box=[0, 0, 4, 3]") != image).any(2).sum() == 12 + holes.sum()
    assert "covers none of its 90 x 50 pixels" in fill("box=[95, 0, 99, 9]", status=2)
    assert "'boxes'" in fill(source="other", status=2)


def test_scores_may_come_from_python_models(flowrun, source_dir, runs, tmp_path):
    (tmp_path / "nets.py").write_text(
        "import torch\n"
        "class Pooled(torch.nn.Module):\n"
        "    def forward(self, image): return image.mean((2, 3))\n"
        "class Apart(torch.nn.Module):\n"
        "    def forward(self, a, b): return (a - b).abs().mean((1, 2, 3)) * 0 + 7\n"
    )
    stand_ins = ["model.pooled.class=nets.py:Pooled", "model.lpips.class=nets.py:Apart"]
    graph = source_dir / "graphs/examples/deep_privacy2_scores.toml"
    flowrun(graph, *TINY, *stand_ins, "steps=0", "--out", "run", cwd=tmp_path)
    scores = metrics(tmp_path / "run")
    assert scores[0, "valid/perceptual"] == scores[0, "valid/diversity"] == 7
    assert 0 < scores[0, "valid/frechet"] != metrics(runs / "deep_privacy2")[0, "valid/frechet"]


def test_the_converter_turns_pickled_tables_into_npy(source_dir, tmp_path):
    boxes = torch.arange(8).view(2, 4)
    torch.save(boxes, tmp_path / "128.torch")
    subprocess.run(
        [sys.executable, source_dir / "tools/convert_tables.py", tmp_path / "128.torch"], check=True
    )
    assert np.array_equal(np.load(tmp_path / "128.npy"), boxes)


def test_probe_finetune_and_certify_build_on_the_run(flowrun, runs, tmp_path):
    run = runs / "rrcm"
    pretrained = tensors(run)
    assert not any(model == "head" for model, _ in pretrained)
    assert (
        "run that first"
        in flowrun("rrcm", *TINY, "--flow", "certify", "--out", run, status=2).stderr
    )
    for flow in ["probe", "finetune"]:
        flowrun("rrcm", *TINY, "--flow", flow, "sigma=0.5", "--stop-at", 3, "--out", run)
        assert (
            "Resuming" in flowrun("rrcm", *TINY, "--flow", flow, "sigma=0.5", "--out", run).stdout
        )
    assert_same_bits(run, pretrained)
    probed, tuned = tensors(run / "flows/probe"), tensors(run / "flows/finetune")

    def moved(name):
        return np.abs(tuned["online", name] - pretrained["online", name]).max()

    assert all(np.array_equal(probed[key], pretrained[key]) for key in probed if key[0] == "online")
    assert not any(model == "target" for model, _ in probed)
    assert 0 < moved("pos_embed") < moved("blocks.1.mlp.fc2.bias") < moved("norm.bias")
    assert moved("projection_head.0.weight") == 0

    table = tmp_path / "radii.csv"
    flowrun(
        "rrcm",
        "--flow",
        "certify",
        f"init={run / 'flows/finetune'}",
        "votes=300",
        "vote_batch=128",
        "limit=4",
        "input=builtin:images",
        f"output={table}",
        cwd=tmp_path,
    )
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [row["label"] for row in rows] == list("0123")
    largest = 0.5 * torch.special.ndtri(torch.tensor(0.001 ** (1 / 300), dtype=torch.double))
    assert all(0 <= float(row["radius"]) <= largest + 1e-9 for row in rows)
    assert all((row["prediction"] == "-1") == (row["radius"] == "0") for row in rows)
    alone = flowrun("rrcm", *TINY, "--flow", "probe", "steps=1", cwd=tmp_path, status=2)
    assert "needs trained weights" in alone.stderr
    assert not (tmp_path / "runs/rrcm-tiny.probe").exists()
