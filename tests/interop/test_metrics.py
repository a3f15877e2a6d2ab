"""metrics.jsonl, read by a strict JSON parser."""

import json

import pytest


def test_every_line_is_json_with_finite_numbers(flowrun, source_dir, tmp_path):
    flowrun(source_dir / "graphs/encodec.toml", "--preset", "tiny", "--out", tmp_path / "run")
    lines = (tmp_path / "run/metrics.jsonl").read_text().splitlines()
    steps = [json.loads(line, parse_constant=pytest.fail)["step"] for line in lines]
    assert steps == [0, 5, 10, 15, 20]
