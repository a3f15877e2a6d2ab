"""Runs clang-tidy for tools/lint, on each folder as one file.

Parsing LibTorch's headers is most of the cost, so it is paid once a folder, or only once where
clang itself is at hand to precompile them. A folder that has passed is skipped until something that
it includes from the project changes.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / ".clang-tidy"
PROJECT_INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
SIMD_FLAGS = ["-DFLOWRUN_SIMD=avx2", "-Wno-psabi"]
NEEDS_TOOLKIT = ROOT / "runtime" / "cuda"
PRECOMPILED = (
    "ATen/ATen.h",
    "torch/csrc/autograd/autograd.h",
    "fmt/format.h",
    "fmt/ranges.h",
    "torch/csrc/autograd/custom_function.h",
    "nlohmann/json.hpp",
    "filesystem",
)


def read_flags(build: Path) -> dict[Path, list[str]]:
    """The compiler flags of each folder that the build compiles."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # Vectorized sources are checked with their neighbors' flags, which find LibTorch.
        if not entry["file"].endswith(".simd.cpp"):
            words = shlex.split(entry["command"])
            flags[Path(entry["file"]).resolve().parent] = words[1 : words.index("-o")] + SIMD_FLAGS
    return flags


def flags_for(folder: Path, known: dict[Path, list[str]]) -> list[str]:
    """A folder of headers alone borrows the fullest flags among its nearest relatives."""
    if folder in known:
        return known[folder]
    nearest = max(known, key=lambda it: (len(os.path.commonpath([it, folder])), len(known[it])))
    return known[nearest]


def with_includes(files: list[Path]) -> set[Path]:
    """The files, and all that they include from the project."""
    found: set[Path] = set()
    waiting = list(files)
    while waiting:
        file = waiting.pop()
        if file not in found and file.is_file():
            found.add(file)
            for name in PROJECT_INCLUDE.findall(file.read_text()):
                waiting += [ROOT / name, file.parent / name]
    return found


class Tidy:
    def __init__(self, program: str, build: Path, cache: Path) -> None:
        self.program = program
        self.build = build
        self.cache = cache
        self.flags = read_flags(build)
        self.version = subprocess.check_output([program, "--version"], text=True)
        self.clang = shutil.which(program.replace("clang-tidy", "clang++"))
        self.precompiled: dict[tuple[str, ...], list[str]] = {}
        self.precompiling = threading.Lock()

    def check(self, folder: Path) -> bool:
        name = folder.relative_to(ROOT)
        if folder == NEEDS_TOOLKIT and folder not in self.flags:
            print(f"  {name}: skipped, as this build has no CUDA", flush=True)
            return True
        # A kernel's specialization must come before the code that calls it.
        sources = sorted(folder.glob("*.cpp"), key=lambda it: (".simd" not in it.suffixes, it))
        files = sorted(folder.glob("*.h")) + sources
        flags = flags_for(folder, self.flags)
        passed = self.cache / self.fingerprint(files, flags)
        if not passed.exists():
            start = time.monotonic()
            result = self.run(folder, files, flags)
            if result.returncode != 0:
                print(f"{result.stdout}{result.stderr}  {name}: FAILED", flush=True)
                return False
            print(f"  {name}: passed in {time.monotonic() - start:.0f} s", flush=True)
            passed.touch()
        return True

    def fingerprint(self, files: list[Path], flags: list[str]) -> str:
        """The same in every checkout with the same content."""
        parts = [self.version, *flags, *map(str, files)]
        for file in [CONFIG, Path(__file__).resolve(), *sorted(with_includes(files))]:
            parts += [str(file), file.read_text()]
        return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()

    def precompiled_flags(self, files: list[Path], flags: list[str]) -> list[str]:
        uses_torch = any("#include <ATen/" in file.read_text() for file in with_includes(files))
        # The modules' flags serve one folder each.
        is_module = files[0].parent.name in ("cuda", "embedded")
        if not self.clang or not uses_torch or is_module or files[0].is_relative_to(ROOT / "tools"):
            return []
        with self.precompiling:
            if tuple(flags) not in self.precompiled:
                header = self.build / f"precompiled-{len(self.precompiled)}.h"
                names = [*PRECOMPILED, *["gmock/gmock.h"] * files[0].is_relative_to(ROOT / "tests")]
                header.write_text("".join(f"#include <{name}>\n" for name in names))
                command = [self.clang, *flags, "-fpch-instantiate-templates", "-xc++-header"]
                subprocess.run([*command, str(header), "-o", f"{header}.pch"], check=True)
                self.precompiled[tuple(flags)] = ["-include-pch", f"{header}.pch"]
        return self.precompiled[tuple(flags)]

    def run(
        self, folder: Path, files: list[Path], flags: list[str]
    ) -> subprocess.CompletedProcess[str]:
        unity = self.build / "unity" / folder.relative_to(ROOT) / "all.cpp"
        unity.parent.mkdir(parents=True, exist_ok=True)
        unity.write_text("".join(f'#include "{file}"  // NOLINT\n' for file in files))
        command = [self.program, "--quiet", f"--config-file={CONFIG}", str(unity)]
        command += [f"--header-filter=^{re.escape(str(folder))}/[^/]+$", "--", *flags]
        command += self.precompiled_flags(files, flags)
        return subprocess.run(command, capture_output=True, text=True, check=False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True)
    parser.add_argument("--build", type=Path, required=True, help="holds compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="remembers what has passed")
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("files", type=Path, nargs="+", help="the folder of each is checked")
    arguments = parser.parse_args()

    arguments.cache.mkdir(parents=True, exist_ok=True)
    tidy = Tidy(arguments.clang_tidy, arguments.build, arguments.cache)
    folders = sorted({file.resolve().parent for file in arguments.files})
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(tidy.check, folders))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
