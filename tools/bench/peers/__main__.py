"""Trains a recipe at full size in PyTorch. Prints its parameter counts and each step's time."""

import argparse
import json
import time
import warnings

import asgan
import deep_privacy2
import hifigan
import jen1
import packages
import rrcm
import torch
from torch.utils.flop_counter import FlopCounterMode
from training import Style, Trainer

TRAINERS = {
    "asgan": asgan.trainer,
    "dac": packages.dac_trainer,
    "deep_privacy2": deep_privacy2.trainer,
    "hifigan": hifigan.trainer,
    "jen1": jen1.trainer,
    "rrcm": rrcm.trainer,
    "vocos": packages.vocos_trainer,
}


def print_work(trainer: Trainer, steps: int) -> None:
    """A step's GFLOP by direct convolution."""
    with FlopCounterMode(display=False) as counter:
        for index in range(steps):
            trainer.step(1 + index)
    print(counter.get_total_flops() / steps / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=TRAINERS)
    parser.add_argument("style", choices=["plain", "compiled", "count"])
    parser.add_argument("steps", type=int)
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*(weight_norm|mel filterbank)")
    torch.set_flush_denormal(True)  # As flowrun does in a backward pass. Later threads inherit it.
    torch.set_num_threads(arguments.threads)
    trainer = TRAINERS[arguments.recipe](Style(tuned=arguments.style == "compiled"))
    if arguments.style == "count":
        print_work(trainer, arguments.steps)
        return
    models = trainer.models.items()
    print(
        json.dumps({name: sum(it.numel() for it in model.parameters()) for name, model in models})
    )
    for index in range(arguments.steps):
        began = time.perf_counter()
        trainer.step(index)
        print(time.perf_counter() - began, flush=True)


if __name__ == "__main__":
    main()
