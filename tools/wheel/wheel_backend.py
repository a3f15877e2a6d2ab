"""What pip calls to build flowrun. See "With pip" in docs/building.md."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
from email.message import Message
from pathlib import Path

from libraries import carry_libraries, output_of

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
VERSION = re.findall(r"project\(flowrun VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
Settings = dict[str, str] | None


def setup(script: str, **variables: str) -> str:
    """Runs shell commands that use the functions of tools/setup."""
    command = ["bash", "-euc", f'source "$0"; {script}', str(ROOT / "tools/setup/common.sh")]
    environment = os.environ | variables
    return subprocess.run(
        command, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def own_torch() -> Path | None:
    """That of the environment, which pip hides from a build."""
    script = "import importlib.util as u; s = u.find_spec('torch'); print(s.origin if s else '')"
    origin = output_of(sys.executable, "-I", "-c", script).strip()
    return Path(origin).parent if origin else None


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    if own_torch() or "build" in (config_settings or {}):
        return []
    return ["torch==" + setup('echo "$torch_version"').strip()]


def build_on_this_python() -> Path:
    spec = importlib.util.find_spec("torch")
    torch = own_torch() or Path(spec.origin if spec and spec.origin else "").parent
    folder = ROOT / "build-wheel"
    setup(
        """install_build_packages >&2
        configure "$FOLDER" -DFLOWRUN_TESTS=OFF ${CMAKE_ARGS:-} >&2
        cmake --build "$FOLDER" --parallel "$(job_count)" >&2""",
        FOLDER=str(folder),
        LIBTORCH=str(torch),
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    )
    return folder


def torch_version_of(build: Path) -> str:
    config = (build / "lib/cmake/flowrun/flowrunConfig.cmake").read_text()
    torch = Path(re.findall(r'set\(FLOWRUN_TORCH "(.*)"\)', config)[0])
    return str(re.findall(r"__version__ = '([^+']+)", (torch / "version.py").read_text())[0])


def headers(*fields: tuple[str, str]) -> str:
    message = Message()
    for name, value in fields:
        message[name] = value
    return message.as_string()


def metadata(*more: tuple[str, str]) -> str:
    return headers(
        ("Metadata-Version", "2.4"),
        ("Name", PROJECT["name"]),
        ("Version", VERSION),
        ("Summary", PROJECT["description"]),
        ("Requires-Python", PROJECT["requires-python"]),
        ("License-Expression", PROJECT["license"]),
        *more,
    )


def describe_wheel(info: Path, tag: str, torch_version: str) -> None:
    info.mkdir()
    needs = [("Requires-Dist", each) for each in (f"torch=={torch_version}", "numpy")]
    (info / "METADATA").write_text(metadata(*needs))
    kind = ("Wheel-Version", "1.0"), ("Generator", "flowrun"), ("Root-Is-Purelib", "false")
    (info / "WHEEL").write_text(headers(*kind, ("Tag", tag)))
    scripts = "".join(f"{name} = {entry}\n" for name, entry in PROJECT["scripts"].items())
    (info / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """The setting `build` names a finished build to pack, in place of a new one."""
    from wheel.wheelfile import WheelFile

    given = (config_settings or {}).get("build")
    build = ROOT / given if given else build_on_this_python()
    if not (build / "lib/libflowrun_python.so").exists():
        sys.exit(f"{build} cannot run Python models; this Python needs its headers and libpython")
    setup("have patchelf || install_packages patchelf >&2")
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    tag = f"{python}-{python}-{sysconfig.get_platform().replace('-', '_')}"
    name = f"flowrun-{VERSION}-{tag}.whl"
    with tempfile.TemporaryDirectory() as stage:
        package = Path(stage, "flowrun")
        output_of("cmake", "--install", build, "--prefix", package)
        shutil.copyfile(Path(__file__).with_name("launcher.py"), package / "__init__.py")
        carry_libraries(package)
        describe_wheel(Path(stage, f"flowrun-{VERSION}.dist-info"), tag, torch_version_of(build))
        with WheelFile(Path(wheel_directory, name), "w") as wheel:
            wheel.write_files(stage)
    return name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    stem = f"flowrun-{VERSION}"
    with (
        tarfile.open(Path(sdist_directory, f"{stem}.tar.gz"), "w:gz") as archive,
        tempfile.NamedTemporaryFile("w") as info,
    ):
        for file in output_of("git", "-C", ROOT, "ls-files").splitlines():
            archive.add(ROOT / file, f"{stem}/{file}")
        print(metadata(("Dynamic", "Requires-Dist")), file=info, flush=True)
        archive.add(info.name, f"{stem}/PKG-INFO")
    return f"{stem}.tar.gz"
