"""Makes an installation carry the system's libraries that it needs."""

import re
import shutil
import subprocess
from pathlib import Path

# Every Linux has the first of these. The others come with PyTorch and Python.
NOT_CARRIED = re.compile(
    r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.|ld-|lib(flowrun|torch|c10|gomp|cuda|nccl|python)"
)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def needed_by(binaries: list[Path]) -> dict[str, Path]:
    """By the names that they are loaded under, with what they need in turn."""
    places = dict(re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", *binaries)))
    needed: dict[str, Path] = {}
    waiting = list(binaries)
    while waiting:
        for name in output_of("patchelf", "--print-needed", waiting.pop()).split():
            if name not in needed and not NOT_CARRIED.match(name):
                needed[name] = Path(places[name]).resolve()
                waiting.append(needed[name])
    return needed


def copy_licences(names: list[str], folder: Path) -> None:
    """Those of Debian's packages, where the libraries came from there."""
    if shutil.which("dpkg-query") is None:
        return
    search = ["dpkg-query", "--search", *(f"*/{name}" for name in names)]
    owners = subprocess.run(search, capture_output=True, text=True, check=False).stdout
    folder.mkdir(parents=True)
    for package in set(re.findall(r"^[^:\s]+", owners, re.MULTILINE)):
        if (licence := Path("/usr/share/doc", package, "copyright")).is_file():
            shutil.copyfile(licence, folder / package)


def carry_libraries(prefix: Path) -> None:
    binaries = [*prefix.glob("bin/*"), *prefix.glob("lib/*.so")]
    needed = needed_by(binaries)
    (prefix / "lib/carried").mkdir()
    for name, file in needed.items():
        copy = shutil.copyfile(file, prefix / "lib/carried" / name)
        output_of("patchelf", "--set-rpath", "$ORIGIN", copy)
    for binary in binaries:
        output_of("patchelf", "--set-rpath", "$ORIGIN/../lib:$ORIGIN/../lib/carried", binary)
    copy_licences(list(needed), prefix / "share/doc/flowrun/carried")
