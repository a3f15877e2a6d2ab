"""Measures encoding plus decoding beside transformers' EncodecModel."""

import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from engine import Command
from measure import Result, alternate, run, table

PEER = Path(__file__).with_name("coding_peer.py")


def flowrun_coding(command: Command, folder: Path, seconds: int) -> Result:
    """Times the model's two nodes, as the peer times its model. Also prints the whole command's."""
    files = [f"init={folder}", f"input={folder}/in.wav", f"output={folder}/out.wav"]
    began = time.perf_counter()
    output, peak = run([*command, "--flow", "reconstruct", "bandwidth=6", *files])
    whole = seconds / (time.perf_counter() - began)
    print(f"flowrun with its start, reading and writing: {whole:.4g} times real time", flush=True)
    steps = int(re.findall(r"Finished at step (\d+)", output)[0])
    milliseconds = re.findall(r"^  (?:coded|fake) +step +([\d.]+)", output, re.MULTILINE)
    return Result([1000 * seconds / (steps * sum(map(float, milliseconds)))], peak)


def peer_coding(folder: Path, threads: int, seconds: int) -> Result:
    output, peak = run([sys.executable, PEER, folder, threads])
    return Result([seconds / float(output)], peak)


def compare_coding(command: Command, threads: int, rounds: int) -> None:
    for model, seconds in (("mono", 60), ("stereo", 30)):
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
        print(f"\nEncoding and decoding {seconds} s at 6 kbps: the full-size {model} model\n")
        print(table(results, "times real time", higher_is_faster=True), flush=True)
