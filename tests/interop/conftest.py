"""Fixtures for the tests that judge flowrun's output with other people's programs."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def source_dir():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def bin_dir(source_dir):
    return Path(os.environ.get("FLOWRUN_BIN_DIR", source_dir / "build/bin")).resolve()


@pytest.fixture(scope="session")
def flowrun(bin_dir):
    """Runs flowrun to its end and returns the CompletedProcess. Any other status than `status`
    fails the test."""

    def run(*arguments, cwd=None, status=0, env=None):
        result = subprocess.run(
            [bin_dir / "flowrun", *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run
