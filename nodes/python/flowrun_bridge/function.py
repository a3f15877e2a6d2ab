"""A function as a node."""

from typing import Any

import torch

from .calls import Request, Signature, pick_outputs
from .loading import announce_device, find_target, own_sources, seed_everything
from .ranks import Share, as_one_process


class Function:
    """A class in the function's place is built with the graph's `args`, and then called."""

    def __init__(self, options: dict[str, Any], seed: int) -> None:
        target = options["function"]
        announce_device()
        seed_everything(seed)
        self.function, self.args = find_target(target), options["args"]
        if isinstance(self.function, type):
            seed_everything(seed)
            self.function, self.args = self.function(**self.args), {}
        if not callable(self.function):
            raise TypeError(f"{target} is a {type(self.function).__name__}, which cannot be called")
        self.module = self.function if isinstance(self.function, torch.nn.Module) else None
        if self.module is not None:
            self.module.requires_grad_(False)
        called = self.function if self.module is None else self.module.forward
        self.own_signature = Signature(called, target.rpartition(":")[2], given=self.args)
        self.sources = own_sources(target)
        self.tuple_names = options["outputs"]

    def signature(self, method: str) -> Signature:
        return self.own_signature

    def keeps_state(self) -> bool:
        return False

    def call(self, request: Request, share: Share | None) -> list[object]:
        if self.module is not None:
            tensors = [each for each in request.wires.values() if isinstance(each, torch.Tensor)]
            self.module.train(request.training).to(tensors[0].device if tensors else None)
        seed_everything(request.seed)
        with as_one_process(share):
            result = self.own_signature.call(self.function, request, **self.args)
        return pick_outputs(result, request, self.tuple_names)
