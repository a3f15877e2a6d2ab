"""Times the full-size EnCodec step beside plain PyTorch at equal precision, for tools/gpu-check."""

import argparse
import json
import re
import sys
from pathlib import Path
from statistics import median

from engine import GRAPH
from measure import run

PEER = Path(__file__).with_name("step_peer.py")
TARGET_SPEED_UP, TARGET_WAIT_PERCENT = 2, 1


def compare(arguments: argparse.Namespace, precision: str) -> bool:
    """Prints a row of the table, and returns whether it meets the targets."""
    on_gpu = arguments.device != "cpu"
    batch, seconds, warm_up, steps = (12, 3, 5, 20) if on_gpu else (2, 1, 1, 2)
    settings = [f"batch={batch}", f"seconds={seconds}", f"precision={precision}"]
    settings += [f"data={arguments.data}"] if arguments.data else []
    ours = [arguments.flowrun, GRAPH, "--preset", "bench", "--device", arguments.device]
    output, _ = run([*ours, *settings, "--benchmark=both"])
    milliseconds, wait = map(float, re.findall(r"([\d.]+) ms a step.* ([\d.]+)%", output)[0])

    threads = re.findall(r"(\d+) compute threads", output)[0]
    peer = [sys.executable, PEER, "plain", warm_up + steps, threads, "--device", arguments.device]
    output, _ = run([*peer, "--batch", batch, "--seconds", seconds, "--precision", precision])
    theirs = 1000 * median(json.loads(line)["seconds"] for line in output.splitlines()[warm_up:])
    print(
        f"| {batch} x {seconds} s, {precision} | {milliseconds:.1f} | {theirs:.1f} "
        f"| {theirs / milliseconds:.2f}x | {wait:.2f}% |",
        flush=True,
    )
    return bool(theirs / milliseconds >= TARGET_SPEED_UP and wait < TARGET_WAIT_PERCENT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowrun", type=Path)
    parser.add_argument("device", choices=["cuda", "cpu"], help="cpu rehearses a smaller step")
    parser.add_argument("data", type=Path, nargs="?", help="without it, generated audio")
    arguments = parser.parse_args()

    print("| Step | flowrun, ms | Plain PyTorch, ms | Speed-up | Waiting for data |")
    print("|---|--:|--:|--:|--:|")
    precisions = ["float32", "bf16"] if arguments.device == "cuda" else ["float32"]
    met = [compare(arguments, precision) for precision in precisions]
    if not all(met):
        sys.exit(f"The targets are {TARGET_SPEED_UP}x, and under {TARGET_WAIT_PERCENT}% waiting.")


if __name__ == "__main__":
    main()
