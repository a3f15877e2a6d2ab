"""What a terminal of 80 columns shows."""

import contextlib
import os
import pty
import re
import subprocess
import termios

import pytest


@pytest.fixture
def shown(bin_dir, tmp_path):
    """The lines that stay on the screen, and those of the status line."""

    def run(*arguments):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 80))
        command, output = [bin_dir / "flowrun", *arguments], b""
        env = {**os.environ, "TERM": "xterm"}
        with subprocess.Popen(command, cwd=tmp_path, stdout=theirs, stderr=theirs, env=env):
            os.close(theirs)
            with contextlib.suppress(OSError), os.fdopen(ours, "rb", 0) as screen:
                while chunk := screen.read(4096):
                    output += chunk
        text = output.decode().replace("\r\n", "\n")
        lines = [line.split("\x1b[K")[-1] for line in text.splitlines(keepends=True)]
        lines = [line.rstrip("\n") for line in lines if line.endswith("\n")]
        assert [line for line in lines if len(line) > 80] == []
        return lines, re.findall(r"\r([^\r\n]+)\x1b\[K", text)

    return run


def test_training_keeps_numbers_whole_and_ends_with_its_result(shown):
    lines, bars = shown("encodec", "--preset", "tiny", "steps=100000", "--stop-at", "20")
    start = next(at for at, line in enumerate(lines) if line.startswith("step 10/"))
    assert re.fullmatch(r"(  \S+ -?[\d.e+-]+)+", lines[start + 1])
    assert bars
    part = r"[\d.]+ (steps/s|s/step)|[\d:dh ]+ left|[gd] loss [\d.e+-]+"
    for bar in bars:
        assert len(bar) < 80
        assert re.fullmatch(rf"\[[#.]{{16}}\] step \d+/100000(  ({part}))*", bar)
    ending = "\n".join(lines[lines.index("", -7) :])
    assert re.fullmatch(
        r"\nPaused at step 20.*\nLast: valid/si_snr .*\n"
        r"Best: valid/mel_distance [\d.]+ at step \d+, "
        r"in\s+runs/encodec-tiny/checkpoints/best",
        ending,
    )


def test_a_table_of_scores_comes_last(shown):
    scoring = ["--flow", "score", "input=builtin:speech", "score.files.limit=1", "output=out"]
    lines, _ = shown("encodec", "--preset", "tiny", "init.untrained=true", *scoring)
    assert lines[-3].split()[0] == "bandwidth"
    assert [line.split()[0] for line in lines[-2:]] == ["3", "6"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["--list"],
        ["--describe", "load_audio"],
        ["jen1", "--help"],
        ["encodec", "data=x", "--describe", "codec"],
        ["encodec", "--preset", "tiny", "model.codec.sample_rate=16000", "train.mel.windws=1"],
    ],
)
def test_help_and_errors_fit(shown, arguments):
    assert len(shown(*arguments)[0]) > 3
