"""How wires become a call's arguments, and its result the node's outputs."""

import difflib
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch

# The ports of a codec that a model may do without.
OPTIONAL_WIRES = {"bandwidth", "level", "scale", "length", "latent"}
FIGURES = {"commitment", "usage", "perplexity", "scale", "length"}
OPTIONAL_OUTPUTS = FIGURES | {"codes", "latent", "embedding"}


@dataclass
class Request:
    method: str
    wires: dict[str, Any]
    offered: dict[str, Any]  # For arguments of these names that no wire fills.
    wanted: list[str]  # The first is `value`, the node's bare name.
    training: bool
    seed: int
    recomputes: bool
    owns_wires: bool = False  # They are copies, which the call may change.


class Signature:
    """`given` are the arguments that the graph's `args` fill."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        given: Collection[str] = (),
        optional: Collection[str] = (),
    ) -> None:
        try:
            signature = inspect.signature(function)
        except ValueError:  # A function in C.
            signature = inspect.signature(lambda *arguments: None)
        self.text = f"{name}{signature}"
        self.optional = optional
        every = [each for each in signature.parameters.values() if each.name not in given]
        kinds = {each.kind for each in every}
        self.takes_many = inspect.Parameter.VAR_POSITIONAL in kinds
        self.takes_any_name = inspect.Parameter.VAR_KEYWORD in kinds
        plain = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self.names = [each.name for each in plain if each.kind != each.POSITIONAL_ONLY]
        self.places = [each.name for each in plain if each.kind != each.KEYWORD_ONLY]
        self.required = [each.name for each in plain if each.default is each.empty]

    def in_order(self, wires: Collection[str]) -> list[str]:
        """The wires that go by position: one at most, so that none can change places."""
        nameless = [wire for wire in wires if wire not in self.names and wire not in self.optional]
        if self.takes_many and not self.places:
            return nameless
        room = int(bool(self.places) and self.places[0] not in wires)
        if len(nameless) <= room or self.takes_any_name:
            return nameless[:room]
        stray = nameless[room]
        close = difflib.get_close_matches(stray, self.names, 1)
        fix = f"did you mean '{close[0]}'?" if close else "give the wire an argument's name"
        raise TypeError(f"the wire '{stray}' fits no argument of {self.text}; {fix}")

    def asks_for(self, name: str, wires: Collection[str]) -> bool:
        """It has that argument, and no wire fills it."""
        filled = [*wires, *self.places[: len(self.in_order(wires))]]
        return name in self.names and name not in filled

    def arguments(self, request: Request) -> tuple[list[Any], dict[str, Any]]:
        wires = {name: dense(each) for name, each in request.wires.items()}
        in_order = self.in_order(wires)
        by_name = {
            name: each
            for name, each in wires.items()
            if name not in in_order
            and (name in self.names or name not in self.optional)
            and (each is not None or name in self.required)
        }
        offered = {"training": request.training, **request.offered}
        if "state" in self.required:
            offered.setdefault("state", {})
        for name, each in offered.items():
            # A default of the user's own stands, unless nothing but flowrun can know the value.
            needed = name in self.required or name in ("lengths", "state", "training")
            if needed and each is not None and self.asks_for(name, wires):
                by_name[name] = each
        filled = [*by_name, *self.places[: len(in_order)]]
        if missing := [name for name in self.required if name not in filled]:
            raise TypeError(f"no wire gives the argument '{missing[0]}' of {self.text}")
        return [wires[name] for name in in_order], by_name

    def call(self, function: Callable[..., Any], request: Request, **more: Any) -> object:
        in_order, by_name = self.arguments(request)
        tensors = [each for each in request.wires.values() if isinstance(each, torch.Tensor)]
        versions = [each._version for each in tensors]
        result = function(*in_order, **by_name, **more)
        if not request.owns_wires and versions != [each._version for each in tensors]:
            raise ValueError("it changed an input in place, which other nodes read too; clone it")
        return result


def dense(value: Any) -> Any:
    """Users' code calls `view`, and flowrun's convolutions keep their channels last."""
    if isinstance(value, list):
        return [dense(each) for each in value]
    return value.contiguous() if isinstance(value, torch.Tensor) else value


def plain(value: Any) -> Any:
    """NumPy's arrays become tensors, with float32 for its default of float64."""
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic):
        return value.item()
    if numpy and isinstance(value, numpy.ndarray):
        tensor = torch.from_numpy(value.copy())
        return tensor.float() if tensor.dtype == torch.float64 else tensor
    return value


def by_name(result: object, tuple_names: list[str]) -> object:
    if isinstance(result, tuple) and hasattr(result, "_asdict"):
        return result._asdict()
    if isinstance(result, tuple) and tuple_names:
        if len(result) != len(tuple_names):
            raise ValueError(f"it returned {len(result)} values, but outputs = {tuple_names}")
        return dict(zip(tuple_names, result, strict=True))
    return result


def pick_outputs(
    result: object, request: Request, tuple_names: list[str], optional: Collection[str] = ()
) -> list[object]:
    """One value for each wanted name, or None for an `optional` one that is not there."""
    result = by_name(result, tuple_names)
    read = request.wanted[1:]
    if request.method == "encode":
        optional = set(optional) - {"codes"}
    needed = [name for name in read if name not in optional]
    if not isinstance(result, Mapping):
        if len(needed) > 1 or (isinstance(result, tuple) and needed):
            raise ValueError(
                f"the graph reads {', '.join(read)}, but the result has no names; "
                "return a dict, or name a tuple's parts with the option outputs"
            )
        is_alone = len(read) == 1 and read[0] not in FIGURES and not isinstance(result, tuple)
        result = dict.fromkeys(["value", *(read if is_alone else needed)], result)
    unread = [str(name) for name in result if name not in read]
    for name in read:
        if name not in result and (
            name in needed or difflib.get_close_matches(name, unread, 1, 0.85)
        ):
            raise ValueError(f"the graph reads '{name}', but it returned: {', '.join(result)}")
    named = {"value": next(iter(result.values()), None), **result}
    return [plain(named.get(name)) for name in request.wanted]
