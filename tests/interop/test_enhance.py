"""The speech enhancer, its second collection and its pairs."""

import csv
import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr
import torch
from ranks import assert_same_bits, metrics
from sounds import RATE, pitch, record, skipped, sweep, tone
from torchmetrics.functional.audio import scale_invariant_signal_noise_ratio

TONES = [3000 + 200 * number for number in range(10)]


@pytest.fixture
def enhance(flowrun, tmp_path):
    for number in range(8):
        record(tmp_path / f"clean/{number}.wav", sweep(1 + number / 10, RATE) * 0.9**number)
    for hz in TONES:
        record(tmp_path / f"noise/{hz}.wav", tone(hz, 0.1))
    record(tmp_path / "rooms/hall.wav", np.exp(-np.arange(800) / 100) * np.cos(np.arange(800) ** 2))

    def run(arguments, status=0):
        command = ["enhance", "--preset", "tiny", "--threads", 1, *arguments.split()]
        return flowrun(*command, cwd=tmp_path, status=status)

    return run


def rows(table):
    return {row["file"]: row for row in csv.DictReader(table.read_text().splitlines())}


def read(file):
    return torch.from_numpy(soundfile.read(file, dtype="float32")[0])


def test_it_learns_and_cleans_a_long_file_as_it_would_whole(enhance, tmp_path):
    enhance("data=clean noise=noise steps=150 lr=0.02 width=16 batch=4 --out run")
    logged = metrics(tmp_path / "run")
    assert logged[150, "valid/noisy_si_snr"] == pytest.approx(0, abs=0.1)
    assert logged[150, "valid/si_snr"] > 5

    clean = np.tile(sweep(1, RATE), 4)[:-77]
    record(tmp_path / "long.wav", clean, subtype="FLOAT")
    record(tmp_path / "heard/long.wav", clean + tone(3500, 4)[:-77], subtype="FLOAT")
    use = "--flow enhance init=run input=heard/long.wav"
    enhance(f"{use} output=whole.wav")
    enhance(f"{use} output=pieces.wav enhance.files.seconds=1")
    torch.testing.assert_close(read(tmp_path / "pieces.wav"), read(tmp_path / "whole.wav"))
    enhance("--flow score init=run input=long.wav noisy=heard output=scores.csv")
    expected = scale_invariant_signal_noise_ratio(
        read(tmp_path / "whole.wav"), read(tmp_path / "long.wav")
    )
    assert float(rows(tmp_path / "scores.csv")["long.wav"]["si_snr"]) == pytest.approx(
        expected.item(), abs=0.01
    )


def test_threads_pauses_ranks_and_a_bad_noise_file_change_nothing(enhance, tmp_path):
    (tmp_path / "noise/3100.wav").write_text("no sound")
    common = "data=clean noise=noise rooms=rooms steps=8 log_every=1 lr=1e-5"
    said = enhance(f"{common} --out whole --data-threads 4")
    assert "3100.wav" in said.stdout + said.stderr
    assert skipped(tmp_path / "whole") == {}
    enhance(f"{common} --out paused --serial --stop-at 3")
    shutil.copytree(tmp_path / "paused", tmp_path / "changed", symlinks=True)
    enhance(f"{common} --out paused")
    assert_same_bits(tmp_path / "paused", tmp_path / "whole")
    enhance(f"{common} --out ranks --ranks 2")
    for key, value in metrics(tmp_path / "whole").items():
        assert metrics(tmp_path / "ranks")[key] == pytest.approx(value, abs=1e-3), key

    record(tmp_path / "noise/3000.wav", tone(500))
    assert "files have changed" in enhance(f"{common} --out changed", status=2).stderr


def test_held_out_noise_is_never_trained_on(enhance, run_nodes, tmp_path):
    def drawn(split):
        run_nodes(f"""
            files = {{ type = "files", path = "builtin:speech", limit = 20 }}
            load  = {{ type = "load_audio", in = "files", seconds = 0.25, rate = {RATE} }}
            noise = {{ type = "draw_audio", in.like = "load", path = "noise", split = "{split}" }}
            write = {{ type = "write_audio", in = {{ audio = "noise", name = "files.name" }}, folder = "{split}" }}
            data  = {{ type = "batch", in.audio = "noise", size = 4 }}
        """)  # noqa: E501
        sounds = [soundfile.read(file)[0] for file in (tmp_path / split).rglob("*.wav")]
        assert [len(each) for each in sounds] == [4000] * 20
        return {pitch(each) for each in sounds}

    trained, held = drawn("train"), drawn("valid")
    assert len(held) == 2
    assert sorted([*trained, *held]) == TONES


@pytest.mark.parametrize(
    "how",
    [
        "data=clean noisy=same",
        "data=lists/pairs.csv noisy_column=heard",
        "data=lists/pairs.jsonl noisy_column=heard",
    ],
)
def test_pairs_are_cropped_at_the_same_place(enhance, tmp_path, how):
    for number in range(8):
        audio = soxr.resample(soundfile.read(tmp_path / f"clean/{number}.wav")[0], RATE, 44_100)
        record(tmp_path / f"same/{number}.flac", audio[: -5000 if number == 3 else None], 44_100)
    pairs = [{"heard": f"../same/{n}.flac", "clean": f"../clean/{n}.wav"} for n in range(8)]
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    (tmp_path / "lists/pairs.csv").write_text(
        "\n".join(map(",".join, [pairs[0], *map(dict.values, pairs)]))
    )
    same = 'train.same={type="si_snr",after="data",in={real="data.clean",fake="data.noisy"}}'
    enhance(f"{how} {same} train.log.in.same=min(same) steps=8 log_every=1 --out run")
    assert min(metrics(tmp_path / "run")[step, "train/same"] for step in range(1, 9)) > 40
    assert "the other of its pair" in skipped(tmp_path / "run")["3.wav"]


def test_two_loaders_that_crop_apart_are_pointed_out(enhance, run_nodes):
    said = run_nodes("""
        files = { type = "files", path = "clean" }
        one   = { type = "load_audio", in = "files", seconds = 0.1 }
        two   = { type = "load_audio", in = "'clean/' + files.name", seconds = 0.1 }
        data  = { type = "batch", in = { one = "one", two = "two" }, size = 4 }
    """)
    assert "load_pair crops two recordings alike" in said.stdout + said.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("data=clean", "add noise=..."),
        ("--flow score input=clean", "add noise=..."),
        ("data=clean noisy=clean noise=noise", "give either noisy=, or noise="),
        ("train.waveform.type=si_snr", "si_snr is a metric and has no gradient"),
        ("train.waveform.type=si_snr", 'type = "si_snr_loss"'),
        ("train.waveform.type=snr_objective", "the nearest are si_snr,"),
    ],
)
def test_mistakes_are_named(enhance, arguments, said):
    assert said in enhance(arguments, status=2).stderr


@pytest.mark.parametrize(
    ("settings", "rate", "hop"),
    [
        ("--preset 22khz", 22_050, 256),
        ("--preset 24khz", 24_000, 256),
        ("--preset 44khz", 44_100, 512),
        ("--preset 48khz", 48_000, 480),
        ("data=builtin:speech rate=11025 hop=275", 11_025, 275),
    ],
)
def test_the_vocoder_takes_any_rate_and_hop(flowrun, tmp_path, settings, rate, hop):
    small = "steps=1 batch=1 frames=8 validate=false model.vocoder.width=16"
    small += " model.mpd.widths=[2,2,2,2,2] model.msd.widths=[2,2,4,4,4,4,4]"
    flowrun("hifigan", *f"{settings} {small} --out run".split(), cwd=tmp_path)
    record(tmp_path / "in.wav", tone(440, 1))
    flowrun(
        "hifigan",
        "--flow",
        "reconstruct",
        "init=run",
        "input=in.wav",
        "output=out.wav",
        cwd=tmp_path,
    )
    info = soundfile.info(tmp_path / "out.wav")
    assert (info.samplerate, info.frames) == (rate, rate // hop * hop)
    refused = flowrun("asgan", "--preset", "tiny", "vocoder=run", cwd=tmp_path, status=2)
    assert f"rate cannot be {rate}" in refused.stderr
