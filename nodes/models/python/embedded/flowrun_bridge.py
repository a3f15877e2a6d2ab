"""Makes a torch.nn.Module keep the promises of a flowrun model."""

import ast
import contextlib
import importlib
import inspect
import random
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, TypeGuard

import torch
from torch.nn.modules.batchnorm import _BatchNorm


def check_torch(built_with: str) -> None:
    # Nightlies and builds from source add to the three numbers.
    if re.findall(r"\d+", torch.__version__)[:3] != built_with.split("."):
        raise ImportError(
            f"this Python has PyTorch {torch.__version__}, but flowrun uses {built_with}"
        )


def seed_everything(seed: int) -> None:
    """Draws then depend on the run's seed, the node and the step alone, as a resume needs."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    if "numpy" in sys.modules:  # NumPy 2 loads its generator only on first use.
        importlib.import_module("numpy.random").seed(seed % 2**32)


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


def own_sources(target: str) -> dict[str, str]:
    """The user's modules that are imported from the class's folder, without comments and layout."""
    source = target.rpartition(":")[0]
    top = source if source.endswith(".py") else sys.modules[source.partition(".")[0]].__file__
    if top is None:  # A package without an __init__.py.
        top = str(sys.modules[source].__file__)
    folder = Path(top).resolve().parent
    library = Path(ast.__file__).resolve().parent
    sources = {}
    for module in list(sys.modules.values()):
        name = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if not isinstance(name, str) or not re.fullmatch(r"/(?!.*-packages/).*\.py", name):
            continue
        file = Path(name).resolve()
        if file.is_relative_to(folder) and file.is_file() and not file.is_relative_to(library):
            sources[str(file.relative_to(folder))] = ast.unparse(ast.parse(file.read_bytes()))
    return sources


def argument_names(method: Callable[..., Any]) -> list[str] | None:
    """None if it takes any name."""
    parameters = inspect.signature(method).parameters.values()
    if [each.kind for each in parameters] == [inspect.Parameter.VAR_KEYWORD]:
        return None
    return [each.name for each in parameters if each.kind != each.POSITIONAL_ONLY]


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


class WholeBatchNorm(torch.overrides.TorchFunctionMode):
    """Gives every batch norm the statistics of all ranks' items."""

    def __init__(self, normalize: Callable[..., torch.Tensor]) -> None:
        self.normalize = normalize

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is not torch.nn.functional.batch_norm:
            return func(*args, **(kwargs or {}))
        bound = inspect.signature(func).bind(*args, **(kwargs or {}))
        bound.apply_defaults()
        values, mean, variance, weight, bias, training, momentum, epsilon = bound.args
        if not training:
            return func(*bound.args)
        result = self.normalize(values, mean, variance, momentum, epsilon).movedim(1, -1)
        result = result if weight is None else result * weight
        result = result if bias is None else result + bias
        return result.movedim(-1, 1).to(values.dtype).contiguous()


class Memory:
    """What calls may change outside the `state_dict`: numbers and tensors that are attributes, and
    buffers that are not persistent. The runtime gets copies, and may write other values to them."""

    def __init__(self, module: torch.nn.Module) -> None:
        saved = module.state_dict().keys()
        self.numbers: list[tuple[torch.nn.Module, str, float]] = []
        self.tensors: dict[str, tuple[torch.nn.Module, str]] = {}
        self.shapes = {owner: self.shapes_in(owner) for owner in module.modules()}
        for prefix, owner in module.named_modules():
            for key, value in self.attributes(owner).items():
                name = f"{prefix}.{key}".lstrip(".")
                if type(value) in (bool, int, float) and key != "training":
                    self.numbers.append((owner, key, value))
                elif self.is_plain(value) and not value.requires_grad and name not in saved:
                    self.tensors[name] = owner, key
        self.lent: dict[str, torch.Tensor] = {}
        self.originals: dict[str, torch.Tensor] = {}
        self.used = False
        self.changes: bool | None = None  # Known once the rehearsal's calls have been undone.

    @staticmethod
    def attributes(owner: torch.nn.Module) -> dict[str, Any]:
        return {**vars(owner), **dict(owner.named_buffers(recurse=False))}

    @staticmethod
    def is_plain(value: object) -> TypeGuard[torch.Tensor]:
        return type(value) is torch.Tensor and value.layout == torch.strided

    def shapes_in(self, owner: torch.nn.Module) -> dict[str, object]:
        return {
            key: each.shape if isinstance(each, torch.Tensor) else len(each)
            for key, each in self.attributes(owner).items()
            if isinstance(each, torch.Tensor | list | dict | set)
        }

    def changed_number(self, owner: torch.nn.Module, key: str, first: float) -> list[float]:
        """A flag, and the value. Where a cache has grown, its numbers must start afresh with it."""
        now = getattr(owner, key, first)
        changed = type(now) in (bool, int, float) and now != first
        return [1, now] if changed and self.shapes_in(owner) == self.shapes[owner] else [0, 0]

    def lend(self) -> dict[str, torch.Tensor]:
        """As bytes, which suits any type, and the same tensors until the next call."""
        if self.lent:
            return self.lent
        rows = [self.changed_number(*each) for each in self.numbers]
        self.lent = {"(numbers)": torch.tensor(rows, dtype=torch.float64)}
        for name, (owner, key) in self.tensors.items():
            now = getattr(owner, key, None)
            if self.is_plain(now):
                copy = torch.empty(now.numel(), dtype=now.dtype).copy_(now.detach().flatten())
                self.lent[name] = copy.view(torch.uint8)
        self.originals = {name: each.clone() for name, each in self.lent.items()}
        return self.lent

    def take_back(self) -> None:
        lent, self.lent = self.lent, {}
        if lent and self.used and self.changes is None:
            self.changes = False
        for name, stored in lent.items():
            if torch.equal(stored, self.originals.pop(name)):
                continue
            self.changes = True
            if name in self.tensors:
                now = getattr(*self.tensors[name])
                setattr(*self.tensors[name], stored.view(now.dtype).view(now.shape).to(now.device))
                continue
            for (owner, key, first), (changed, value) in zip(
                self.numbers, stored.tolist(), strict=True
            ):
                exact = type(first)(value) if changed and value.is_integer() else value
                setattr(owner, key, exact if changed else first)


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
        self.sources = own_sources(target)
        self.tuple_names = outputs
        self.training: bool | None = None
        self.arguments: dict[str, list[str] | None] = {}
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

    def keeps_state(self) -> bool:
        """If so, training must call it once for each batch."""
        self.memory.take_back()
        has_norm = any(isinstance(each, _BatchNorm) for each in self.module.modules())
        return bool(self.buffers) or has_norm or self.memory.changes is not False

    def names_of(self, method: str) -> list[str] | None:
        if method not in self.arguments:
            self.arguments[method] = argument_names(getattr(self.module, method))
        return self.arguments[method]

    def takes_lengths(self, method: str, wires: list[str]) -> bool:
        """It has an argument `lengths` that no wire fills, by name or by its place."""
        names = self.names_of(method) or []
        in_order = sum(wire not in names for wire in wires)
        return "lengths" in names[in_order:] and "lengths" not in wires

    def call(
        self,
        method: str,
        inputs: dict[str, Any],
        wanted: list[str],
        training: bool,
        seed: int,
        normalize: Callable[..., torch.Tensor] | None,
    ) -> list[object]:
        """`normalize` is given where the batch is shared among ranks."""
        self.memory.take_back()
        self.memory.used = True
        names = self.names_of(method)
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
        with WholeBatchNorm(normalize) if normalize else contextlib.nullcontext():
            result = function(*in_order, **by_name)
        if versions != [each._version for each in tensors]:
            raise ValueError("it changed an input in place, which other nodes read too; clone it")
        self.collect_buffers(lent)
        return pick_outputs(result, wanted, self.tuple_names)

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
