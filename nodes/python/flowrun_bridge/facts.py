"""What a module says of itself, in attributes."""

import inspect
import numbers
from typing import Any

import torch

from .loading import find_target

WHOLE_NUMBERS = ("sample_rate", "channels", "hop", "codebook_size", "reach")
known: dict[str, dict[str, Any]] = {}


def key_of(options: dict[str, Any]) -> str:
    return repr((options["class"], options["args"]))


def takes_bandwidth(module: torch.nn.Module) -> bool:
    methods = [getattr(module, name, None) for name in ("forward", "encode")]
    return any(
        "bandwidth" in inspect.signature(each).parameters for each in methods if callable(each)
    )


def note_facts(options: dict[str, Any], module: torch.nn.Module) -> None:
    """Attributes of these names that are no such numbers mean something else."""
    facts: dict[str, Any] = {}
    for name in WHOLE_NUMBERS:
        value = getattr(module, name, None)
        if (
            isinstance(value, numbers.Real)
            and float(value).is_integer()
            and float(value) >= (name != "reach")
        ):
            facts[name] = int(float(value))
    if getattr(module, "normalize", None) is True:
        facts["normalize"] = True
    bandwidths = getattr(module, "bandwidths", None)
    if not takes_bandwidth(module):
        facts["bandwidths"] = [0]
    elif isinstance(bandwidths, list | tuple):
        facts["bandwidths"] = list(map(float, bandwidths))
    known[key_of(options)] = facts


def facts_of(options: dict[str, Any]) -> dict[str, Any]:
    if key_of(options) not in known:
        note_facts(options, find_target(options["class"])(**options["args"]))
    return known[key_of(options)]
