"""Follows a page of the manual as its reader would."""

import os
import re
import subprocess

FENCE = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"(?:#|//) (\S+?)(, continued)?\n")


def shell(script, folder, bin_dir):
    return subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env={**os.environ, "PATH": f"{bin_dir}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def follow(page, folder, bin_dir, leave_out=lambda script: False):
    """Writes each block that starts with a file's name, runs each `sh` block, and checks that each
    `console` block prints the lines that it shows."""
    for language, text in FENCE.findall(page.read_text()):
        if language == "sh":
            if not leave_out(text):
                result = shell(text, folder, bin_dir)
                assert result.returncode == 0, text + result.stdout
        elif language == "console":
            command, *shown = text.splitlines()
            printed = shell(command.removeprefix("$ "), folder, bin_dir).stdout.splitlines()
            assert [line for line in shown if line not in printed and line != "..."] == [], printed
        else:
            name, continued = FILE_NAME.match(text).groups()
            with (folder / name).open("a" if continued else "w") as file:
                file.write(text)
