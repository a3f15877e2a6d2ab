"""Times a full-size training step of each recipe beside its peer in PyTorch."""

import json
import re
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from engine import GRAPH, Command
from measure import Contender, Result, alternate, run, table

HERE = Path(__file__).resolve().parent


class Recipe(NamedTuple):
    batch: str  # In words. The peer has the same.
    arguments: str
    warm_up: int = 1
    turns: int = 1  # Steps that are timed together, because they differ.
    graph: Path | None = None


RECIPES = {
    "dac": Recipe("4 x 0.38 s at 44.1 kHz", "--preset bench"),
    "vocos": Recipe("4 x 0.68 s at 24 kHz", "--preset bench"),
    "hifigan": Recipe("2 x 0.52 s at 16 kHz", "data=builtin:speech batch=2 log_every=1"),
    "asgan": Recipe(
        "16 x 96 mel frames, the mean of both networks' turns, without R1",
        "--preset mel data=builtin:speech batch=16 last_batch=fill start_p=0 log_every=2",
        turns=2,
    ),
    "deep_privacy2": Recipe(
        "1 image of 256 x 256, between two steps with R1",
        "data=builtin:images batch=1 log_images=1",
    ),
    "jen1": Recipe("3 x 10 s, with an update", "", warm_up=2, graph=HERE / "jen1_unet.toml"),
    "rrcm": Recipe("2 images of 256 x 256", "data=builtin:images batch=2 log_every=1"),
}


def flowrun_step(flowrun: Command, name: str, timed: int, counts: dict[str, int]) -> Result:
    """Also fills in the models' parameter counts."""
    recipe = RECIPES[name]
    steps = recipe.turns * (recipe.warm_up + timed)
    command = [flowrun[0], recipe.graph or GRAPH.with_stem(name), *flowrun[2:], "validate=false"]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "run"
        output, peak = run([*command, *recipe.arguments.split(), f"steps={steps}", "--out", out])
        rows = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    counts |= {key: int(n) for key, n in re.findall(r"Model (\w+): \w+, (\d+) parameters", output)}
    return Result([row["time/step_s"] for row in rows if "time/step_s" in row][-timed:], peak)


def peer_step(name: str, style: str, timed: int, threads: int, counts: dict[str, int]) -> Result:
    turns = RECIPES[name].turns
    # A compiled peer may meet a new shape, or a new way through its step, once more.
    steps = turns * (RECIPES[name].warm_up + (style == "compiled") + timed)
    output, peak = run([sys.executable, HERE / "peers", name, style, steps, threads])
    theirs, *seconds = map(json.loads, output.splitlines())
    if not theirs.items() <= counts.items():
        sys.exit(f"bench: the peer of {name} has the parameters {theirs}, and flowrun {counts}")
    return Result([mean(seconds[at : at + turns]) for at in range(0, steps, turns)][-timed:], peak)


def compare_recipe(
    flowrun: Command, name: str, styles: list[str], timed: int, threads: int, rounds: int
) -> Result:
    counts: dict[str, int] = {}
    contenders: dict[str, Contender] = {
        "flowrun": partial(flowrun_step, flowrun, name, timed, counts)
    }
    for style in styles:
        contenders[f"{style} PyTorch"] = partial(peer_step, name, style, timed, threads, counts)
    results = alternate(contenders, rounds)
    print(f"\nTraining step: {name} at full size in float32, {RECIPES[name].batch}\n")
    print(table(results, "s per step", higher_is_faster=False), flush=True)
    return results["flowrun"]
