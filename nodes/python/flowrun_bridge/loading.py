"""Finds the user's code, and prepares PyTorch for it."""

import ast
import importlib
import random
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch


def check_torch(built_with: str) -> None:
    # Nightlies and builds from source add to the three numbers.
    if re.findall(r"\d+", torch.__version__)[:3] != built_with.split("."):
        raise ImportError(
            f"this Python has PyTorch {torch.__version__}, but flowrun uses {built_with}"
        )


def announce_device() -> None:
    """PyTorch wants a Python module for a kind of device that a library has added."""
    name = torch._C._get_privateuse1_backend_name()
    if name != "privateuseone" and not hasattr(torch, name):
        torch._register_device_module(name, ModuleType(name))  # type: ignore[no-untyped-call]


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


def find_target(target: str) -> Any:
    source, _, name = target.rpartition(":")
    is_file = source.endswith(".py")
    module = import_file(Path(source)) if is_file else importlib.import_module(source)
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if callable(value)]
        raise ImportError(
            f"{source} has no '{name}'; its classes and functions are: {', '.join(own)}"
        )
    return getattr(module, name)


def own_sources(target: str) -> dict[str, str]:
    """The user's modules from the target's folder, without comments and layout."""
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
        is_ours = file.is_relative_to(library) or module.__package__ == __package__
        if file.is_relative_to(folder) and file.is_file() and not is_ours:
            sources[str(file.relative_to(folder))] = ast.unparse(ast.parse(file.read_bytes()))
    return sources
