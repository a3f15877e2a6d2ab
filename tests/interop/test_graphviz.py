"""A run never depends on how long Graphviz takes."""

import os


def test_a_run_ends_without_a_drawing_that_takes_too_long(flowrun, watched, tmp_path):
    (tmp_path / "dot").write_text(f"#!/bin/sh\necho >> {tmp_path}/asked\nexec sleep 100\n")
    (tmp_path / "dot").chmod(0o755)
    slow = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    flowrun(*watched, "steps=1", "validate=false", "--out", tmp_path / "run", env=slow)
    assert "dot took more than 5 s" in (tmp_path / "run/report.html").read_text()
    assert (tmp_path / "asked").read_text() == "\n"
