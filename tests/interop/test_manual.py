"""The manual's commands work, and its generated pages are current."""

import json
import re
import tomllib

import jsonschema
import pytest
from manual import follow


def test_the_tutorial_trains_a_model(source_dir, bin_dir, tmp_path):
    follow(source_dir / "docs/guides/tutorial.md", tmp_path, bin_dir)
    lines = (tmp_path / "runs/mine/metrics.jsonl").read_text().splitlines()
    losses = [json.loads(line)["train/loss"] for line in lines]
    assert len(losses) == 10
    assert losses[-1] < 0.7 * losses[0]
    assert (tmp_path / "runs/mine/report.html").exists()
    assert "train/slope" in (tmp_path / "runs/crisp-tiny/metrics.jsonl").read_text()


@pytest.mark.parametrize(
    ("flag", "page"), [("--reference", "reference.md"), ("--schema", "graph.schema.json")]
)
def test_generated_pages_are_current(flowrun, source_dir, flag, page):
    is_current = flowrun(flag).stdout == (source_dir / "docs" / page).read_text()
    assert is_current, f"docs/{page} is stale; run `make reference`"


def test_links_lead_somewhere(source_dir):
    def anchors(page):
        headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    for page in [source_dir / "README.md", *source_dir.glob("docs/**/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {name}#{anchor}"


def test_the_schema_accepts_the_recipes_and_refuses_mistakes(flowrun, source_dir):
    schema = json.loads(flowrun("--schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    graphs = list(source_dir.glob("graphs/**/*.toml"))
    assert len(graphs) > 3
    for graph in graphs:
        validator.validate(tomllib.loads(graph.read_text()))
    for mistake in ["secnods = 1", "seconds = -1", "crop = 'middle'", "channels = 1.5"]:
        graph = f"format = 1\n[train.load]\ntype = 'load_audio'\n{mistake}"
        assert not validator.is_valid(tomllib.loads(graph)), mistake


def test_help_lists_a_graphs_params_presets_and_flows(flowrun, tmp_path):
    text = flowrun("encodec", "--help", cwd=tmp_path).stdout
    assert re.search(r"^  batch +48 +Crops in a step", text, re.MULTILINE)
    assert re.search(r"^  stereo48 +The 48 kHz", text, re.MULTILINE)
    assert re.search(r"^  valid +Scores", text, re.MULTILINE)
    tiny = flowrun("encodec", "--preset", "tiny", "--help", cwd=tmp_path).stdout
    assert re.search(r"^  batch +2 ", tiny, re.MULTILINE)


def test_describe_prints_ports_and_options_and_suggests(flowrun):
    text = flowrun("--describe", "load_audio").stdout
    assert "in.path" in text
    assert "random / start / center" in text
    assert "did you mean 'resample'?" in flowrun("--describe", "resampel", status=2).stderr
