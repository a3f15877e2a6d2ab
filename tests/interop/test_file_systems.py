"""Runs and results on file systems that lack links and attributes, or room."""

import subprocess
from pathlib import Path

import pytest
from sounds import record, tone

PLAIN_FILE_SYSTEM = """
#include <errno.h>
#define LACKS(name) long name() { errno = EPERM; return -1; }
LACKS(symlink) LACKS(symlinkat) LACKS(link) LACKS(linkat) LACKS(setxattr) LACKS(getxattr)
"""
BUSY_FILES = """
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int unlinkat(int folder, const char* name, int flags) {
  if (!strstr(name, ".nfs")) return syscall(SYS_unlinkat, folder, name, flags);
  errno = EBUSY;
  return -1;
}
int remove(const char* name) {
  if (unlinkat(AT_FDCWD, name, 0) == 0) return 0;
  return errno == EISDIR ? unlinkat(AT_FDCWD, name, AT_REMOVEDIR) : -1;
}
"""
TINY = ["encodec", "--preset", "tiny", "--threads", "1"]


def preloading(source, folder):
    (folder / "shim.c").write_text(source)
    subprocess.run(["cc", "-shared", "-fPIC", "shim.c", "-o", "shim.so"], cwd=folder, check=True)
    return {"LD_PRELOAD": str(folder / "shim.so")}


@pytest.fixture
def on_exfat(flowrun, tmp_path):
    env = preloading(PLAIN_FILE_SYSTEM, tmp_path)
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


def test_a_checkpoint_that_nfs_cannot_remove_yet_is_removed_later(flowrun, tmp_path):
    env = preloading(BUSY_FILES, tmp_path)
    run = [*TINY, "steps=8", "save_every=1", "validate=false", "--out", tmp_path / "run"]
    flowrun(*run, "--stop-at", 1)
    (tmp_path / "run/checkpoints/step-00000001/.nfs0001").touch()
    flowrun(*run, "--stop-at", 5, env=env)
    assert len(list(tmp_path.rglob(".nfs0001"))) == 1
    flowrun(*run)
    assert list(tmp_path.rglob(".nfs0001")) == []


def test_a_name_of_the_greatest_length_can_be_written(flowrun, tmp_path):
    name = "n" * 251 + ".wav"
    record(tmp_path / "raw" / name, tone(300))
    flowrun("prepare", "input=raw", "output=clean", cwd=tmp_path)
    assert (tmp_path / "clean" / name).exists()


def test_scores_that_cannot_be_printed_are_a_failure(bin_dir, tmp_path):
    with Path("/dev/full").open("w") as full:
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
