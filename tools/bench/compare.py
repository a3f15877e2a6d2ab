"""Measures flowrun and its Python peers side by side, on the same cores."""

import argparse
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path

from coding import compare_coding, report_live
from engine import GRAPH, report_engine, report_memory
from measure import Contender, Result, alternate, describe_hardware, run, share_of_peak, table
from quality import compare_quality
from recipes import RECIPES, compare_recipe

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WARM_UP_STEPS = 2
SAMPLE_DATA = [ROOT.parent / "shared/data" / name for name in ("speech", "music")]


def flowrun_command(arguments: argparse.Namespace, graph: Path = GRAPH) -> list[str]:
    threads = str(arguments.threads)
    return [str(arguments.flowrun), str(graph), "--device", "cpu", "--threads", threads]


def flowrun(arguments: argparse.Namespace, *more: object, graph: Path = GRAPH) -> tuple[str, float]:
    return run([*flowrun_command(arguments, graph), "--preset", "bench", *more])


def flowrun_step(arguments: argparse.Namespace, graph: Path = GRAPH) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "run"
        _, peak = flowrun(
            arguments, f"steps={WARM_UP_STEPS + arguments.steps}", "--out", out, graph=graph
        )
        rows = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    seconds = [row["time/step_s"] for row in rows if "time/step_s" in row]
    if len(seconds) < WARM_UP_STEPS + arguments.steps:
        sys.exit("bench: flowrun's bench preset must log time/step_s at every step")
    return Result(seconds[WARM_UP_STEPS:], peak)


def peer_step(arguments: argparse.Namespace, style: str) -> Result:
    steps = WARM_UP_STEPS + arguments.steps
    output, peak = run([sys.executable, HERE / "step_peer.py", style, steps, arguments.threads])
    return Result(
        [json.loads(line)["seconds"] for line in output.splitlines()][WARM_UP_STEPS:], peak
    )


def compare_step(arguments: argparse.Namespace) -> None:
    contenders: dict[str, Contender] = {"flowrun": partial(flowrun_step, arguments)}
    contenders["flowrun, Meta's modules"] = partial(
        flowrun_step, arguments, HERE / "meta_encodec.toml"
    )
    for style in ["plain", "tuned"] + (["compiled"] if arguments.compile else []):
        contenders[f"{style} PyTorch"] = partial(peer_step, arguments, style)
    results = alternate(contenders, arguments.rounds)
    print("\nTraining step: EnCodec at full size, 4 x 1 s at 24 kHz, 6 kbps, float32\n")
    print(table(results, "s per step", higher_is_faster=False), flush=True)
    if arguments.count:
        counter = [HERE / "step_peer.py", "tuned", 1, arguments.threads, "--count"]
        print(share_of_peak(counter, results["flowrun"], arguments.threads))


def compare_recipes(arguments: argparse.Namespace) -> None:
    styles = ["plain"] + (["compiled"] if arguments.compile else [])
    sizes = (arguments.steps, arguments.threads, arguments.rounds)
    for name in arguments.only or RECIPES:
        if name not in RECIPES:
            continue
        ours = compare_recipe(flowrun_command(arguments), name, styles, *sizes)
        if arguments.count:
            counter = [HERE / "peers", name, "count", RECIPES[name].turns, arguments.threads]
            print(share_of_peak(counter, ours, arguments.threads))


def flowrun_loader(arguments: argparse.Namespace, folder: Path, *more: str) -> Result:
    return loader_rate(*flowrun(arguments, f"data={folder}", *more, "--benchmark=data"))


def loader_rate(output: str, peak: float) -> Result:
    rate = re.search(r"(\d[\d,.]*) items per core-second", output)
    if rate is None:
        sys.exit(f"{output}bench: flowrun printed no items per core-second")
    return Result([float(rate[1].replace(",", ""))], peak)


def peer_loader(arguments: argparse.Namespace, folder: Path, style: str) -> Result:
    output, peak = run([sys.executable, HERE / "loader_peer.py", style, folder, arguments.seconds])
    return Result([float(output)], peak)


def compare_loader(arguments: argparse.Namespace, folder: Path) -> None:
    contenders: dict[str, Contender] = {
        "flowrun": partial(flowrun_loader, arguments, folder),
        "librosa, whole files": partial(peer_loader, arguments, folder, "librosa"),
        "DataLoader, seek and soxr": partial(peer_loader, arguments, folder, "seek"),
        "flowrun, cached": partial(flowrun_loader, arguments, folder, "train.load.cache_mb=512"),
    }
    results = alternate(contenders, arguments.rounds)
    print(f"\nLoader: 1 s crops at 24 kHz mono from {folder}\n")
    print(table(results, "crops per core-second", higher_is_faster=True), flush=True)


def compare_loaders(arguments: argparse.Namespace) -> None:
    for folder in arguments.folders:
        compare_loader(arguments, folder)
    if not arguments.folders:
        print("\nTo compare the loaders too: tools/bench/run loader FOLDER...")


def compare_image_loaders(arguments: argparse.Namespace, folder: Path, size: int) -> None:
    def ours() -> Result:
        recipe = ["rrcm", "--preset", "tiny", f"size={size}", "batch=16", f"data={folder}"]
        return loader_rate(
            *run([arguments.flowrun, *recipe, "--device", "cpu", "--benchmark=data"])
        )

    def peer(style: str) -> Result:
        output, peak = run(
            [sys.executable, HERE / "image_peer.py", style, folder, size, arguments.seconds]
        )
        return Result([float(output)], peak)

    contenders: dict[str, Contender] = {"flowrun": ours}
    for style in ("pillow", "tensors"):
        contenders[f"DataLoader, torchvision on {style}"] = partial(peer, style)
    results = alternate(contenders, arguments.rounds)
    print(f"\nImages: three views of {size} x {size} from {folder}\n")
    print(table(results, "images per core-second", higher_is_faster=True), flush=True)


def compare_images(arguments: argparse.Namespace) -> None:
    for folder, size in product(arguments.folders, (32, 256)):
        compare_image_loaders(arguments, folder, size)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(
        "tools/bench/run",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    samples = [folder for folder in SAMPLE_DATA if folder.is_dir()]
    add = parser.add_argument
    parts = ["all", "step", "recipes", "loader", "engine", "coding", "live"]
    parts += ["memory", "quality", "images"]
    add("what", nargs="?", choices=parts, default="all", help="all leaves out the last three")
    add("folders", nargs="*", type=Path, default=samples, help="audio for the loaders, or images")
    add(
        "--only",
        action="append",
        default=[],
        choices=[*RECIPES, "encodec", "mimi"],
        help="a recipe, for recipes and coding",
    )
    add("--rounds", type=positive, default=3, help="turns that each contender takes")
    add("--steps", type=positive, default=3, help="timed steps a turn, after the warm-up")
    add("--seconds", type=positive, default=5, help="core-seconds a turn for the peer loaders")
    add("--threads", type=positive, default=cores, help="cores to run on")
    add("--compile", action="store_true", help="add the tuned peer under torch.compile")
    add("--count", action="store_true", help="add each step's share of the processor's peak")
    add("--keep", type=Path, default=Path("runs/quality"), help="the folder of quality's runs")
    add("--flowrun", type=Path, default=ROOT / "build/bin/flowrun", help="the program to measure")
    arguments = parser.parse_intermixed_args()

    if arguments.threads > cores:
        parser.error(f"--threads {arguments.threads} is more than the {cores} cores at hand")
    if not arguments.flowrun.is_file():
        parser.error(f"{arguments.flowrun} does not exist; run make first")
    if arguments.what in ("loader", "quality") and not arguments.folders:
        parser.error("name at least one folder of audio")
    if arguments.what == "images" and arguments.folders in ([], samples):
        parser.error("name at least one folder of images")
    for folder in arguments.folders:
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    os.environ["FLOWRUN_PYTHON"] = sys.executable
    print(describe_hardware())
    print(", ".join(f"{it} {version(it)}" for it in ("torch", "encodec", "librosa")), flush=True)
    command = flowrun_command(arguments)
    on_data = command + [f"data={folder}" for folder in arguments.folders[:1]]
    threads = arguments.threads
    parts: dict[str, Callable[[], None]] = {
        "step": partial(compare_step, arguments),
        "recipes": partial(compare_recipes, arguments),
        "loader": partial(compare_loaders, arguments),
        "engine": partial(report_engine, on_data),
        "coding": partial(compare_coding, command, threads, arguments.rounds, arguments.only),
        "live": partial(report_live, command),
        "memory": partial(report_memory, on_data),
        "quality": lambda: compare_quality(command, arguments.folders[0], arguments.keep),
        "images": partial(compare_images, arguments),
    }
    for name in list(parts)[:-3] if arguments.what == "all" else [arguments.what]:
        parts[name]()


if __name__ == "__main__":
    main()
