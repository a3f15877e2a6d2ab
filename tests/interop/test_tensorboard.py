"""The event files, read by TensorBoard itself."""

import io
import json
import shutil
import wave

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import (
    STORE_EVERYTHING_SIZE_GUIDANCE,
    EventAccumulator,
)
from tensorboard.plugins.text.text_plugin import text_array_to_html
from tensorboard.util.tensor_util import make_ndarray

CLIP = "valid/listen/0/reconstruction"
CODES = "valid/codebook_usage/codes/0"


def read_events(run):
    # Without purging, a step that the files hold twice shows twice.
    guidance = STORE_EVERYTHING_SIZE_GUIDANCE
    return EventAccumulator(str(run), guidance, purge_orphaned_data=False).Reload()


def steps(events):
    return [event.step for event in events]


def assert_scalars_are_the_metrics(run):
    logged = {}
    for line in map(json.loads, (run / "metrics.jsonl").read_text().splitlines()):
        step = line.pop("step")
        for tag, value in line.items():
            logged.setdefault(tag, []).append((step, pytest.approx(value, rel=1e-6)))
    events = read_events(run)
    shown = {
        tag: [(event.step, event.value) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }
    assert shown == logged
    assert steps(events.Scalars("train/mel")) == [5, 10, 15, 20]


@pytest.fixture(scope="module")
def run(flowrun, watched, tmp_path_factory):
    folder = tmp_path_factory.mktemp("events") / "run"
    flowrun(*watched, "--out", folder, "train.look.colors=gray")
    return folder


@pytest.fixture(scope="module")
def events(run):
    return read_events(run)


def test_scalars(run):
    assert_scalars_are_the_metrics(run)


def test_audio_is_what_write_audio_wrote(run, events):
    clips = events.Audio(CLIP)
    assert steps(clips) == [0, 10, 20]
    written = run / "audio/step-00000020/0-reconstruction.wav"
    assert clips[-1].encoded_audio_string == written.read_bytes()
    with wave.open(str(written)) as wav:
        assert clips[-1].sample_rate == wav.getframerate()
        assert clips[-1].length_frames == wav.getnframes()


@pytest.mark.parametrize(
    ("tag", "height", "at"),
    [(CLIP + "/spectrogram", 128, [0, 10, 20]), ("train/look/mel/1", 40, [10, 20])],
)
def test_images(events, tag, height, at):
    images = events.Images(tag)
    assert steps(images) == at
    picture = Image.open(io.BytesIO(images[-1].encoded_image_string))
    assert picture.size == (images[-1].width, images[-1].height)
    assert picture.height == height
    assert len(picture.convert("RGB").getcolors()) > 20


def test_a_spectrogram_shows_a_tone_at_its_height(flowrun, watched, tmp_path):
    tone = 10_000 * np.sin(2 * np.pi * 1000 * np.arange(24_000) / 24_000)
    with wave.open(str(tmp_path / "tone.wav"), "wb") as wav:
        wav.setparams((1, 2, 24_000, 0, "NONE", ""))
        wav.writeframes(tone.astype("<i2").tobytes())
    flowrun(*watched, "valid_data=tone.wav", "--stop-at", 1, "--out", "run", cwd=tmp_path)
    image = read_events(tmp_path / "run").Images("valid/listen/0/original/spectrogram")[0]
    rows = np.asarray(Image.open(io.BytesIO(image.encoded_image_string)).convert("L")).mean(1)
    # On Slaney's scale 1 kHz is mel 15, and 12 kHz is mel 51.1.
    assert 127 - rows.argmax() == pytest.approx(129 * 15 / 51.1 - 1, abs=1)


def test_a_histogram_of_codes_covers_every_batch(events):
    histograms = events.Histograms(CODES)
    assert steps(histograms) == [0, 10, 20]
    codes = histograms[-1].histogram_value
    files, frames = 8, 30
    assert codes.num == sum(codes.bucket) == files * frames
    assert list(codes.bucket_limit) == list(np.arange(codes.min - 0.5, codes.max + 1))


def test_a_histogram_of_weights_is_of_the_checkpoints(run, events):
    stored = (run / "checkpoints/latest/codec.safetensors").read_bytes()
    data = 8 + int.from_bytes(stored[:8], "little")
    header = json.loads(stored[8:data])
    prefix = "train/weights/codec/"
    tags = [tag for tag in events.Tags()["histograms"] if tag.startswith(prefix)]
    assert len(tags) > 20
    for tag in tags:
        begin, end = header[tag.removeprefix(prefix)]["data_offsets"]
        weights = np.frombuffer(stored[data + begin : data + end], "<f4").astype(float)
        shown = events.Histograms(tag)[-1].histogram_value
        assert (shown.num, shown.min, shown.max) == (weights.size, weights.min(), weights.max())
        if weights.size > 1:
            assert shown.bucket[1:] == np.histogram(weights, 64)[0].tolist()


def test_the_config_is_the_resolved_graph_as_one_block_of_code(run, events):
    (config,) = events.Tensors("config")
    assert events.SummaryMetadata("config").plugin_data.plugin_name == "text"
    text = make_ndarray(config.tensor_proto)
    graph = (run / "graph.toml").read_text()
    assert text.item().decode().replace("\n    ", "\n").strip() == graph.strip()
    page = text_array_to_html(text, enable_markdown=True)
    assert page.startswith("<pre><code>")
    assert page.count("<pre>") == 1


def test_after_a_kill_and_a_torn_record_each_step_shows_once(
    flowrun, watched, killed_run, events, tmp_path
):
    run = shutil.copytree(killed_run, tmp_path / "run", symlinks=True)
    left_open = plugin_event_accumulator.EventAccumulator(str(run)).Reload()
    assert 20 in steps(left_open.Tensors("train/mel"))
    for file in run.glob("events.out.tfevents.*"):
        file.write_bytes(file.read_bytes() + b"\x40\0\0")
    flowrun(*watched, "--out", run)

    assert_scalars_are_the_metrics(run)
    resumed = read_events(run)
    assert resumed.Tags() == events.Tags()
    assert steps(resumed.Audio(CLIP)) == steps(resumed.Histograms(CODES)) == [0, 10, 20]
    assert steps(resumed.Images("train/look/mel/0")) == [10, 20]
    assert steps(resumed.Tensors("config")) == [0]
    assert steps(left_open.Reload().Tensors("train/mel")) == [5, 10, 15, 20]


def test_lost_numbers_come_back_from_the_metrics(flowrun, watched, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", symlinks=True)
    (file,) = copy.glob("events.out.tfevents.*")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    flowrun(*watched, "--out", copy)
    assert_scalars_are_the_metrics(copy)
