"""Measures encoding plus decoding beside transformers' EncodecModel."""

import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from engine import GRAPH, Command
from measure import Result, alternate, run, table

PEER = Path(__file__).with_name("coding_peer.py")
# Each model's recipe, kbps and seconds of audio.
MODELS = {
    "mono": ("encodec", 6, 60),
    "stereo": ("encodec", 6, 30),
    "dac": ("dac", 7.75, 20),
    "mimi": ("mimi", 1.1, 60),
}


def flowrun_coding(command: Command, folder: Path, seconds: int) -> Result:
    """Times the model's two nodes, as the peer times its model. Also prints the whole command's."""
    files = [f"init={folder}", f"input={folder}/in.wav", f"output={folder}/out.wav"]
    began = time.perf_counter()
    output, peak = run([*command, "--flow", "reconstruct", *files])
    whole = seconds / (time.perf_counter() - began)
    print(f"flowrun with its start, reading and writing: {whole:.4g} times real time", flush=True)
    steps = int(re.findall(r"Finished at step (\d+)", output)[0])
    milliseconds = re.findall(r"^  (?:coded|fake) +step +([\d.]+)", output, re.MULTILINE)
    return Result([1000 * seconds / (steps * sum(map(float, milliseconds)))], peak)


def peer_coding(folder: Path, threads: int, seconds: int) -> Result:
    output, peak = run([sys.executable, PEER, folder, threads])
    return Result([seconds / float(output)], peak)


def compare_coding(flowrun: Command, threads: int, rounds: int, only: list[str]) -> None:
    for model, (recipe, kbps, seconds) in MODELS.items():
        if only and recipe not in only:
            continue
        command = [flowrun[0], str(GRAPH.with_stem(recipe)), *flowrun[2:], f"bandwidth={kbps}"]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            run([sys.executable, PEER, folder, threads, "--make", model, "--seconds", seconds])
            results = alternate(
                {
                    "flowrun": partial(flowrun_coding, command, folder, seconds),
                    "transformers": partial(peer_coding, folder, threads, seconds),
                },
                rounds,
            )
        print(f"\nEncoding and decoding {seconds} s at {kbps} kbps: the full-size {model} model\n")
        print(table(results, "times real time", higher_is_faster=True), flush=True)


def report_live(flowrun: Command, seconds: int = 20) -> None:
    """Through pipes on one core, with the time that a command of one hop takes left out."""
    print("\nLive, in pieces of one hop on one core\n\n| | times real time |\n|---|--:|")
    core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    for model, hop in (("mono", 320), ("mimi", 1920)):
        recipe, kbps, _ = MODELS[model]
        with tempfile.TemporaryDirectory() as name:
            run([sys.executable, PEER, name, 1, "--make", model, "--seconds", seconds])
            command = [*core, flowrun[0], recipe, "--flow", "reconstruct", f"init={name}"]
            command += ["input=-", "output=-", f"bandwidth={kbps}", f"piece_seconds={hop / 24_000}"]
            audio = (Path(name) / "in.wav").read_bytes()
            times = []
            for stream in (audio[: 44 + 2 * hop], audio):
                began = time.perf_counter()
                subprocess.run(command, input=stream, capture_output=True, check=True, cwd=name)
                times.append(time.perf_counter() - began)
        speed = seconds / (times[1] - times[0])
        print(f"| {recipe} at {kbps} kbps, encoding and decoding | {speed:.2f} |", flush=True)
