"""Runs and results on file systems that lack links and attributes, or room."""

import subprocess

import pytest

PLAIN_FILE_SYSTEM = """
#include <errno.h>
#define LACKS(name) int name() { errno = EPERM; return -1; }
LACKS(symlink) LACKS(symlinkat) LACKS(link) LACKS(linkat) LACKS(setxattr) LACKS(getxattr)
"""
TINY = ["encodec", "--preset", "tiny", "--threads", "1"]


@pytest.fixture
def on_exfat(flowrun, tmp_path):
    (tmp_path / "plain.c").write_text(PLAIN_FILE_SYSTEM)
    subprocess.run(["cc", "-shared", "-fPIC", "plain.c", "-o", "plain.so"], cwd=tmp_path, check=True)
    env = {"LD_PRELOAD": str(tmp_path / "plain.so")}
    return lambda *arguments, status=0: flowrun(*arguments, cwd=tmp_path, status=status, env=env)


def test_a_run_resumes_and_results_know_their_command_without_links(on_exfat, tmp_path):
    on_exfat(*TINY, "steps=2", "--stop-at", 1)
    on_exfat(*TINY, "steps=2")
    assert (tmp_path / "runs/encodec-tiny/checkpoints/latest").read_text() == "step-00000002"

    export = ["encodec", "--flow", "export", "output=out"]
    best = "init=runs/encodec-tiny/checkpoints/best"
    assert "step-00000002" in on_exfat(*export, best).stdout
    on_exfat(*export, best)
    assert "--overwrite" in on_exfat(*export, "init=runs/encodec-tiny", status=2).stderr


def test_scores_that_cannot_be_printed_are_a_failure(bin_dir, tmp_path):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [bin_dir / "flowrun", *TINY, "--flow", "valid", "init.untrained=true"],
            cwd=tmp_path,
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
    assert done.returncode == 1
    assert "cannot write to standard output" in done.stderr
