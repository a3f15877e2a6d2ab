"""A torch.nn.Module as a model."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from .calls import OPTIONAL_OUTPUTS, OPTIONAL_WIRES, Request, Signature, pick_outputs
from .facts import note_facts
from .layers import recomputing, use_tuned_kernels
from .loading import announce_device, find_target, own_sources, seed_everything
from .memory import Memory
from .ranks import Share, as_one_process


def tensors_in(output: object) -> object:
    """A layer's output with its dicts and tuples as lists, and None for all that is no tensor."""
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, list | tuple):
        return [tensors_in(each) for each in output]
    return output if isinstance(output, torch.Tensor) else None


class Bridge:
    def __init__(self, options: dict[str, Any], seed: int) -> None:
        target = options["class"]
        announce_device()
        seed_everything(seed)
        make = find_target(target)
        seed_everything(seed)
        module = make(**options["args"])
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"{target} made a {type(module).__name__}, not a torch.nn.Module")
        if any(map(torch.nn.parameter.is_lazy, module.parameters())):
            raise TypeError("a lazy layer has no weights yet; call it once in the constructor")
        note_facts(options, module)
        if options["kernels"]:
            use_tuned_kernels(module)
        self.module = module
        self.options = options
        self.sources = own_sources(target)
        self.tuple_names = options["outputs"]
        self.training: bool | None = None
        self.signatures: dict[str, Signature] = {}
        saved = module.state_dict().keys()
        self.buffers = {name: each for name, each in module.named_buffers() if name in saved}
        self.unsaved = [name for name, _ in module.named_buffers() if name not in saved]
        self.owners = {
            name: (module.get_submodule(name.rpartition(".")[0]), name.rpartition(".")[2])
            for name, _ in module.named_buffers()
        }
        self.memory = Memory(module)

    def tensors(self) -> list[tuple[str, torch.Tensor, bool]]:
        """Each with its name, and whether an optimizer trains it."""
        weights = self.module.named_parameters()
        return [
            *((name, each, each.requires_grad) for name, each in weights),
            *((name, each, False) for name, each in self.buffers.items()),
        ]

    def tied_names(self) -> dict[str, str]:
        """The other names of tensors that several layers share, each with its first."""
        first = {id(each): name for name, each, _ in self.tensors()}
        saved = self.module.state_dict(keep_vars=True).items()
        return {name: first[id(each)] for name, each in saved if first.get(id(each), name) != name}

    def layer_names(self) -> list[str]:
        return [name for name, _ in self.module.named_modules()]

    def watch_layers(self, watcher: Callable[[str, object], None]) -> None:
        for name, layer in self.module.named_modules():
            layer.register_forward_hook(
                lambda _layer, _inputs, output, name=name: watcher(name, tensors_in(output))
            )

    def keeps_state(self) -> bool:
        """If so, training must call it once for each batch."""
        self.memory.take_back()
        has_norm = any(isinstance(each, _BatchNorm) for each in self.module.modules())
        return bool(self.buffers) or has_norm or self.memory.changes is not False

    def signature(self, method: str) -> Signature:
        if method not in self.signatures:
            name = f"{type(self.module).__name__}.{method}"
            if not callable(getattr(self.module, method, None)):
                raise TypeError(f"there is no method {name}")
            function = getattr(self.module, method)
            self.signatures[method] = Signature(function, name, optional=OPTIONAL_WIRES)
        return self.signatures[method]

    def call(self, request: Request, share: Share | None) -> list[object]:
        self.memory.take_back()
        self.memory.used = True
        signature = self.signature(request.method)
        if request.training != self.training:
            self.module.train(request.training)
            self.training = request.training
        tensors = [each for each in request.wires.values() if isinstance(each, torch.Tensor)]
        lent = self.lend_buffers(tensors[0].device if tensors else None)
        seed_everything(request.seed)
        function = (
            self.module if request.method == "forward" else getattr(self.module, request.method)
        )
        blocks = recomputing(self.module, share) if request.recomputes else contextlib.nullcontext()
        with as_one_process(share), blocks:
            result = signature.call(function, request)
        self.collect_buffers(lent)
        return pick_outputs(result, request, self.tuple_names, OPTIONAL_OUTPUTS)

    def lend_buffers(self, device: torch.device | None) -> dict[str, torch.Tensor]:
        """The module gets aliases, so that a tape keeps the old values of one that it replaces.
        In training they are copies, since a skipped update puts the buffers back."""
        lent = {
            name: each.clone() if self.training else each.detach()
            for name, each in self.buffers.items()
        }
        for name, alias in lent.items():
            setattr(*self.owners[name], alias)
        for name in self.unsaved:
            setattr(*self.owners[name], getattr(*self.owners[name]).to(device))
        return lent

    def collect_buffers(self, lent: dict[str, torch.Tensor]) -> None:
        for name, alias in lent.items():
            now = getattr(*self.owners[name])
            if now.shape != self.buffers[name].shape or now.dtype != self.buffers[name].dtype:
                raise ValueError(f"the buffer '{name}' changed its shape or type")
            if now is not alias or not now.is_set_to(self.buffers[name]):
                self.buffers[name].data = now.detach().clone()
