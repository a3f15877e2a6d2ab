"""Runs the set-up scripts against stand-ins for apt-get, sudo, pip and conda."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

COMMON = Path(__file__).resolve().parents[2] / "tools/setup/common.sh"

# Each stand-in logs its call, then does the least that the real program would.
STAND_INS = {
    "id": 'echo "${USER_ID:-0}"',
    "sudo": '"$@"',
    "dpkg-query": 'test -e "$HOME/package-${!#}" && echo " installed"',
    "apt-get": 'for word; do touch "$HOME/package-$word"; done',
    "make-torch": """
        mkdir -p "$1/lib" "$1/include/ATen" "$1/include/torch/headeronly"
        touch "$1/lib/libtorch_cpu.so" "$1/include/ATen/ATen.h"
        printf '#define TORCH_VERSION_MAJOR 2\\n#define TORCH_VERSION_MINOR %s\\n' "$2" \\
          >"$1/include/torch/headeronly/version.h"
    """,
    "python3": """
        case "$*" in
          "-m venv "*) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
          "-m pip install "*)
            make-torch "${0%/bin/python}/lib/python3.11/site-packages/torch" 11
            exit "${PIP_STATUS:-0}" ;;
        esac
    """,
    "micromamba": 'test -n "${CONDA_WORKS:-}" && make-torch "$4" 10',
}


class SetupTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="flowrun test ")
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name).resolve()
        self.cache = self.home / ".cache/flowrun"
        self.wheel = self.cache / "torch-2.11.0/lib/python3.11/site-packages/torch"
        (self.home / "bin").mkdir()
        for name, body in STAND_INS.items():
            program = self.home / "bin" / name
            program.write_text(f'#!/usr/bin/env bash\necho "{name} $*" >>"$HOME/calls"\n{body}\n')
            program.chmod(0o755)

    def shell(self, script, **variables):
        """Runs a script with common.sh loaded, and leaves the stand-ins' log in self.calls."""
        log = self.home / "calls"
        log.write_text("")
        path = f"{self.home / 'bin'}:{os.environ['PATH']}"
        result = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", f'source "$0"; {script}', COMMON],
            env={"HOME": self.home, "PATH": path, "LIBTORCH": "", **variables},
            cwd=self.home,
            capture_output=True,
            text=True,
            check=False,
        )
        self.calls = log.read_text()
        return result

    def libtorch(self, **variables):
        result = self.shell("recall_libtorch; provide_libtorch", **variables)
        self.assertEqual(result.returncode, 0, result.stderr)
        return Path(result.stdout.strip())

    def refusal(self, **variables):
        result = self.shell("recall_libtorch; provide_libtorch", **variables)
        self.assertNotEqual(result.returncode, 0)
        return " ".join(result.stderr.split())

    def test_installs_only_missing_packages_and_says_which(self):
        self.shell("install_packages one")
        self.assertNotIn("sudo", self.calls)
        result = self.shell("install_packages one two", USER_ID="1000")
        self.assertIn("installing with apt-get: two\n", result.stderr)
        self.assertRegex(self.calls, "sudo .*apt-get install .*recommends two\n")
        self.shell("install_packages one two", USER_ID="1000")
        self.assertNotRegex(self.calls, "sudo|apt-get")

    def test_installs_the_wheel_once(self):
        self.assertEqual(self.libtorch(), self.wheel)
        self.assertIn("torch==2.11.0", self.calls)
        self.assertEqual(self.libtorch(), self.wheel)
        self.assertEqual(self.calls, "")

    def test_resumes_an_interrupted_installation(self):
        self.assertIn("neither pip nor conda", self.refusal(PIP_STATUS="1"))
        self.assertTrue(self.wheel.exists())
        self.assertEqual(self.libtorch(), self.wheel)
        self.assertIn("pip install", self.calls)
        self.assertNotIn("-m venv", self.calls)

    def test_falls_back_to_conda_and_keeps_to_it(self):
        prefix = self.cache / "torch-2.10.0-conda"
        self.assertEqual(self.libtorch(PIP_STATUS="1", CONDA_WORKS="yes"), prefix)
        self.assertEqual(self.libtorch(), prefix)
        self.assertEqual(self.calls, "")

    def test_takes_the_users_libtorch_however_it_is_named(self):
        torch = self.home / "my env/lib/python3.12/site-packages/torch"
        self.shell('make-torch "$TORCH" 10', TORCH=torch)
        for name, value in [
            ("LIBTORCH", torch),
            ("LIBTORCH", "my env"),
            ("Torch_DIR", torch / "share/cmake/Torch"),
            ("CMAKE_PREFIX_PATH", f"{self.home}:{torch}/share/cmake"),
        ]:
            with self.subTest(name=name, value=value):
                self.assertEqual(self.libtorch(**{name: value}), torch)
                self.assertEqual(self.calls, "")

    def test_refuses_an_old_or_absent_libtorch_without_installing_another(self):
        self.shell("make-torch old 9")
        self.assertRegex(self.refusal(LIBTORCH="old"), r"2\.10 or newer, but .*old holds 2\.9")
        self.assertIn("nowhere holds no LibTorch", self.refusal(LIBTORCH="nowhere"))
        self.assertEqual(self.calls, "")


if __name__ == "__main__":
    unittest.main()
