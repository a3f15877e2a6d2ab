"""report.html and compare.html, opened as files in headless Chromium."""

import json
import shutil
import wave

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = '<img src=x onerror="window.injected=1"><!--<script>{{attachments}}&amp;'
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a copy that has no other file beside it. Any error or request fails the test."""
    page = browser.new_page()
    report = tmp_path / "alone/report.html"
    report.parent.mkdir()
    errors, requests = [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    page.clock.install()

    def open_copy(run, name="report.html"):
        shutil.copy(run / name, report)
        page.goto(report.as_uri())
        return page

    yield open_copy
    page.close()
    assert errors == []
    assert {url for url in requests if not url.startswith("data:")} == {report.as_uri()}


@pytest.fixture(scope="module")
def resumed_run(flowrun, watched, killed_run, tmp_path_factory):
    run = shutil.copytree(killed_run, tmp_path_factory.mktemp("report") / "run", symlinks=True)
    flowrun(*watched, "--out", run)
    return run


def each(page, selector, function):
    """What the JavaScript function, which may be async, makes of each element."""
    return page.locator(selector).evaluate_all(f"all => Promise.all(all.map({function}))")


def test_curves_cover_the_whole_of_a_resumed_run(open_report, resumed_run):
    page = open_report(resumed_run)
    expect(page.locator("#state")).to_have_text("finished")
    expect(page.locator("#progress")).to_have_text("step 20 of 20")
    for scale in ("log", "linear"):
        page.get_by_role("button", name=scale).click()
        names = page.locator(".curve b").all_text_contents()
        points = each(page, ".curve .line", "line => line.points.length")
        curves = dict(zip(names, points, strict=True))
        assert (curves["mel"], curves["si_snr"]) == (4, 3)
        assert min(each(page, ".curve .line", "line => line.getBBox().width")) > 100


def test_players_have_a_duration_and_pictures_are_drawn(open_report, resumed_run):
    page = open_report(resumed_run)
    for choice, step in (("first", 0), ("newest", 20)):
        page.locator("#listen").get_by_role("button", name=choice).click()
        expect(page.locator("#listen h3").first).to_contain_text(f"valid/listen/0 · step {step}")
        assert page.locator("#listen b").all_text_contents() == ["original", "reconstruction"] * 2
        duration = """player => new Promise(done => {
            player.onloadedmetadata = player.onerror = () => done(player.duration);
            player.load();
        })"""
        assert each(page, "audio", duration) == pytest.approx([0.1] * 4)
    height = "async image => (await image.decode(), image.naturalHeight)"
    assert each(page, "img.spectrogram", height) == [128] * 4
    assert each(page, "img.picture", height) == [40] * 2
    assert each(page, ".drawing img", height)[0] > 100


def test_every_validation_has_its_clips_under_their_files_names(open_report, resumed_run):
    page = open_report(resumed_run)
    heard = set()
    for place, step in enumerate((0, 10, 20)):
        page.locator("#listen").get_by_label("step").fill(str(place))
        expect(page.locator("#listen h3").first).to_contain_text(f"step {step}")
        names = page.locator(".source").all_text_contents()
        index = (resumed_run / "index/valid.tsv").read_text().splitlines()
        assert names == [line.split("\t")[0] for line in index[:2]]
        heard.add(page.locator("audio").nth(1).get_attribute("src"))
    assert len(heard) == 3


def test_the_best_checkpoint_is_marked(open_report, resumed_run):
    page = open_report(resumed_run)
    step = json.loads((resumed_run / "checkpoints/best/manifest.json").read_text())["step"]
    expect(page.locator("#best")).to_contain_text(f"step {step}, valid/mel_distance")
    expect(page.locator(".curve", has_text="mel_distance").locator(".ring")).to_have_count(1)
    page.locator("#listen").get_by_role("button", name="best").click()
    expect(page.locator("#listen h3").first).to_contain_text(f"step {step} (best)")


def test_an_outlier_does_not_flatten_its_curve(open_report, flowrun, tmp_path):
    wires = ["train.log.in.snr=-80 if step == 0 else 5 + step / 10", "train.log.in.even=step"]
    flowrun("autoencoder", "--preset", "tiny", "train.log.every=1", *wires, "--out", tmp_path / "r")
    page = open_report(tmp_path / "r")
    snr, even = (page.locator(".curve", has_text=name) for name in ("snr", "even"))
    rise = "line => line.points[1].y - line.points[19].y"
    assert snr.locator(".line").evaluate(rise) > 100
    expect(snr.locator(".outlier")).to_have_text("-80 at step 1")
    expect(even.locator(".outlier")).to_have_count(0)
    page.get_by_role("button", name="with outliers").click()
    assert snr.locator(".line").evaluate(rise) < 5


@pytest.mark.parametrize(("first_step", "lowest"), [(0, -26), (1, -80)])
def test_the_untrained_score_is_left_out_sooner(open_report, resumed_run, first_step, lowest):
    scores = enumerate([-80, -26, -15, -3], first_step)
    points = [{"step": step, "min": score, "max": score} for step, score in scores]
    shown = open_report(resumed_run).evaluate("points => usualRange(points, Number)", points)
    assert shown == [lowest, -3]


@pytest.fixture(scope="module")
def compared(flowrun, tmp_path_factory):
    """Two runs with clips of 3 s, of which the second takes longer for its steps."""
    folder = tmp_path_factory.mktemp("compared")
    for name, batch in (("quick", 1), (MARKUP, 48)):
        arguments = [f"batch={batch}", "steps=10", "valid.load.seconds=3", "valid.files.limit=1"]
        flowrun("encodec", "--preset", "tiny", *arguments, "--out", folder / name)
    flowrun("--compare", folder / "quick", folder / MARKUP, "--out", folder)
    return folder


def test_a_comparison_overlays_curves_by_step_and_by_time(open_report, compared):
    page = open_report(compared, "compare.html")
    assert set(page.locator(".runs label").all_text_contents()) == {"quick", MARKUP}
    assert page.locator(".runs th").all_text_contents()[:2] == ["run", "batch"]
    assert page.evaluate("window.injected") is None
    assert str(compared) not in (compared / "compare.html").read_text()

    lines = page.locator(".curve", has_text="mel_distance").locator(".line")
    ends = "all => all.map(line => line.points[line.points.length - 1].x)"
    assert lines.evaluate_all(ends) == [292, 292]
    page.get_by_role("button", name="by time").click()
    seconds = []
    for name in page.locator(".runs label").all_text_contents():
        rows = map(json.loads, (compared / name / "metrics.jsonl").read_text().splitlines())
        seconds.append(sum(5 * row.get("time/step_s", 0) for row in rows))
    assert lines.evaluate_all(ends) == pytest.approx([44 + 248 * s / max(seconds) for s in seconds])
    page.get_by_label("quick").uncheck()
    expect(lines).to_have_count(1)


def test_switching_runs_keeps_a_clip_playing_from_the_same_moment(open_report, compared):
    page = open_report(compared, "compare.html")
    card = page.locator(".takes")
    assert sorted(card.get_by_role("button").all_text_contents()) == [MARKUP, "original", "quick"]
    heard = card.locator("audio:visible")
    first = heard.get_attribute("src")
    heard.evaluate("a => { a.currentTime = 1; a.playbackRate = 0.1; return a.play(); }")
    card.get_by_role("button", name="quick").evaluate(
        """button => {
            button.click();
            const players = [...document.querySelectorAll("audio")];
            window.playing = players.filter((one) => !one.paused).map((one) => one.currentTime);
        }"""
    )
    (moment,) = page.evaluate("window.playing")
    assert 1 <= moment < 3
    assert heard.get_attribute("src") != first
    assert heard.evaluate("a => a.seekable.end(0)") == pytest.approx(3)


def test_generated_clips_have_no_file_and_pictures_stand_side_by_side(
    open_report, flowrun, tmp_path
):
    flowrun("asgan", "--preset", "tiny", "steps=4", "--sweep", "seed=1,2", "--out", tmp_path)
    page = open_report(tmp_path, "compare.html")
    assert "speech/" not in page.locator("#listen").inner_text()
    first_row = page.locator("#pictures .grid").first
    assert sorted(first_row.locator("b").all_text_contents()) == ["seed=1", "seed=2"]
    assert len({image.get_attribute("src") for image in first_row.locator("img").all()}) == 2


def test_an_outlier_stays_in_view_between_runs_that_lie_far_apart(open_report, compared):
    runs = [[0, 1, 1.01, 1.02], [9, 9, 9, 9]]
    series = [{"points": [{"step": 1, "min": y, "max": y} for y in run]} for run in runs]
    page = open_report(compared, "compare.html")
    low, high = page.evaluate("series => valueRange(series, Number, false)", series)
    assert low < 0 < 9 < high


def test_each_codebook_has_its_usage(open_report, resumed_run):
    page = open_report(resumed_run)
    codebooks = page.locator("details", has_text="valid/codebook_usage/codes").locator(".histogram")
    expect(codebooks).to_have_count(4)
    expect(codebooks.first).to_contain_text("used, perplexity")
    assert codebooks.first.locator(".bins").bounding_box()["height"] > 20


def test_a_running_page_reloads_but_not_while_a_clip_plays(open_report, killed_run):
    page = open_report(killed_run)
    expect(page.locator("#state")).to_have_text("running")
    page.get_by_role("button", name="log").click()
    player = page.locator("audio").first
    player.evaluate("player => { player.loop = window.sameVisit = true; return player.play(); }")
    page.clock.run_for(60_000)
    assert player.evaluate("player => window.sameVisit && !player.paused")

    player.evaluate("player => player.pause()")
    with page.expect_event("load"):
        page.clock.run_for(11_000)
    assert page.evaluate("window.sameVisit") is None
    expect(page.get_by_role("button", name="log")).to_have_attribute("aria-pressed", "true")


def test_names_stay_text_and_graphviz_is_optional(open_report, flowrun, watched, tmp_path):
    data = tmp_path / "data" / f"{MARKUP}<" / "script>"
    data.mkdir(parents=True)
    (data / "bad.wav").write_text("no audio")
    for number in range(4):
        with wave.open(str(tmp_path / f"data/{number}.wav"), "wb") as wav:
            wav.setparams((1, 2, 24_000, 0, "NONE", ""))
            wav.writeframes(bytes(range(256)) * 40)
    run = tmp_path / MARKUP
    arguments = ["valid_data=data", "steps=2", f"train.score.prefix={MARKUP}", "--out", run]
    flowrun(*watched, *arguments, cwd=tmp_path, env={"PATH": str(tmp_path)})

    page = open_report(run)
    for place in (".skipped", "header", "#curves"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator(".skipped")).to_contain_text("</script>/bad.wav")
    assert page.evaluate("window.injected") is None
    expect(page.locator("#time")).to_contain_text("install graphviz")
    expect(page.locator(".times", has_text="train.g_backward")).to_have_count(1)
