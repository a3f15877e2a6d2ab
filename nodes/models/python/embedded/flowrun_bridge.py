"""Makes a torch.nn.Module keep the promises of a flowrun model."""

import importlib
import inspect
import random
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch


def check_torch(built_with: str) -> None:
    if torch.__version__.split("+")[0] != built_with:
        raise ImportError(
            f"this Python has PyTorch {torch.__version__}, but flowrun uses {built_with}"
        )


def seed_everything(seed: int) -> None:
    """Draws then depend on the run's seed, the node and the step alone, as a resume needs."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(seed % 2**32)


def import_file(path: Path) -> ModuleType:
    """Runs a file once, with its folder on the search path as if it were a script."""
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    sys.path.insert(0, str(path.parent))
    module = ModuleType(name)
    module.__file__ = str(path)
    sys.modules[name] = module
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


def find_class(target: str) -> Any:
    source, _, name = target.rpartition(":")
    is_file = source.endswith(".py")
    module = import_file(Path(source)) if is_file else importlib.import_module(source)
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise ImportError(f"{source} has no '{name}'; its classes are: {', '.join(classes)}")
    return getattr(module, name)


def argument_names(method: Callable[..., Any]) -> set[str] | None:
    """None if it takes any name."""
    parameters = inspect.signature(method).parameters.values()
    if [each.kind for each in parameters] == [inspect.Parameter.VAR_KEYWORD]:
        return None
    return {each.name for each in parameters if each.kind != each.POSITIONAL_ONLY}


def pick_outputs(result: object, wanted: list[str], tuple_names: list[str]) -> list[object]:
    """One value for each wanted name. The first of those is `value`, the node's bare name."""
    if isinstance(result, tuple) and hasattr(result, "_asdict"):
        result = result._asdict()
    elif isinstance(result, tuple) and tuple_names:
        if len(result) != len(tuple_names):
            raise ValueError(f"it returned {len(result)} values, but outputs = {tuple_names}")
        result = dict(zip(tuple_names, result, strict=True))
    if not isinstance(result, Mapping):
        if len(wanted) > 2 or (isinstance(result, tuple) and len(wanted) > 1):
            raise ValueError(
                f"the graph reads {', '.join(wanted[1:])}, but the result has no names; "
                "return a dict, or name a tuple's parts with the model's option outputs"
            )
        return [result] * len(wanted)
    named = {"value": next(iter(result.values()), None), **result}
    for name in wanted:
        if name not in named:
            raise ValueError(f"the graph reads '{name}', but it returned: {', '.join(result)}")
    return [named[name] for name in wanted]


class Bridge:
    def __init__(self, target: str, args: dict[str, Any], outputs: list[str], seed: int) -> None:
        seed_everything(seed)
        make = find_class(target)
        seed_everything(seed)
        module = make(**args)
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"{target} made a {type(module).__name__}, not a torch.nn.Module")
        if any(map(torch.nn.parameter.is_lazy, module.parameters())):
            raise TypeError("a lazy layer has no weights yet; call it once in the constructor")
        self.module = module
        self.tuple_names = outputs
        self.training: bool | None = None
        self.arguments: dict[str, set[str] | None] = {}
        saved = module.state_dict().keys()
        self.buffers = {name: each for name, each in module.named_buffers() if name in saved}
        self.unsaved = [name for name, _ in module.named_buffers() if name not in saved]
        self.owners = {
            name: (module.get_submodule(name.rpartition(".")[0]), name.rpartition(".")[2])
            for name, _ in module.named_buffers()
        }

    def tensors(self) -> list[tuple[str, torch.Tensor, bool]]:
        """Each with its name, and whether an optimizer trains it."""
        weights = self.module.named_parameters()
        return [
            *((name, each, each.requires_grad) for name, each in weights),
            *((name, each, False) for name, each in self.buffers.items()),
        ]

    def call(
        self, method: str, inputs: dict[str, Any], wanted: list[str], training: bool, seed: int
    ) -> list[object]:
        if method not in self.arguments:
            self.arguments[method] = argument_names(getattr(self.module, method))
        names = self.arguments[method]
        by_name = {key: each for key, each in inputs.items() if names is None or key in names}
        in_order = [each for key, each in inputs.items() if key not in by_name]
        if training != self.training:
            self.module.train(training)
            self.training = training
        tensors = [each for each in inputs.values() if isinstance(each, torch.Tensor)]
        versions = [each._version for each in tensors]
        lent = self.lend_buffers(tensors[0].device if tensors else None)
        seed_everything(seed)
        function = self.module if method == "forward" else getattr(self.module, method)
        result = function(*in_order, **by_name)
        if versions != [each._version for each in tensors]:
            raise ValueError("it changed an input in place, which other nodes read too; clone it")
        self.collect_buffers(lent)
        return pick_outputs(result, wanted, self.tuple_names)

    def lend_buffers(self, device: torch.device | None) -> dict[str, torch.Tensor]:
        """The module gets aliases, so that a tape keeps the old values of one that it replaces."""
        lent = {name: each.detach() for name, each in self.buffers.items()}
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
