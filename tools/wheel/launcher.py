"""Starts flowrun's programs on the Python and the PyTorch of this environment."""

import importlib.metadata
import importlib.util
import os
import signal
import sys
import sysconfig
from pathlib import Path


def torch_folder() -> Path:
    """Without importing PyTorch, which takes seconds."""
    needed = next(each for each in importlib.metadata.requires("flowrun") or [] if "torch" in each)
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        sys.exit(f"error: flowrun needs {needed}, and this Python has no PyTorch")
    found = importlib.metadata.version("torch").partition("+")[0]
    if f"torch=={found}" != needed:
        sys.exit(
            f"error: flowrun was built on {needed}, but this is {found}; install flowrun again"
        )
    return Path(spec.origin).parent


def start(program: str) -> None:
    libraries = [str(torch_folder() / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    folder, name = sysconfig.get_config_vars("LIBDIR", "INSTSONAME")
    environment = os.environ | {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "FLOWRUN_PYTHON": sys.executable,
        "FLOWRUN_LIBPYTHON": f"{folder}/{name}",
    }
    # Python ignores these, and a program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    path = str(Path(__file__).parent / "bin" / program)
    os.execve(path, [path, *sys.argv[1:]], environment)


def flowrun() -> None:
    start("flowrun")


def graphdot() -> None:
    start("graphdot")
