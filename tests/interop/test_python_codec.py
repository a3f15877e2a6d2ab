"""The manual's Python codecs go through every flow, and give the modules' own codes and audio."""

import csv
import json
import runpy
import tomllib

import numpy as np
import pytest
import soundfile
import torch
from manual import follow
from ranks import assert_same_up_to_rounding, metrics
from safetensors.torch import load_file
from sounds import record, sweep

VARIANTS = """
import torch
from my_codec import Codec

class Bare(Codec):
    sample_rate = 16_000

    def forward(self, audio):
        return super().forward(audio)["audio"]

class Wide(Codec):
    bandwidths = [3, 6]

    def forward(self, audio, bandwidth=6):
        return super().forward(audio)

    def encode(self, audio, bandwidth=6):
        return super().encode(audio).repeat(1, round(bandwidth / 3), 1)

class Counting(Codec):
    def encode(self, audio):
        return torch.full([1, 1, -(-audio.shape[-1] // 64)], audio.shape[-1] // 1000)

class WrongCodes(Codec):
    def encode(self, audio):
        return super().encode(audio) + 256
"""


@pytest.fixture(scope="module")
def folder(python_models, source_dir, bin_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    follow(source_dir / "docs/guides/own-model.md", folder, bin_dir)
    (folder / "variants.py").write_text(VARIANTS)
    return folder


@pytest.fixture(scope="module")
def module(folder):
    codec = runpy.run_path(folder / "my_codec.py")["Codec"]()
    codec.load_state_dict(load_file(folder / "run/checkpoints/latest/codec_ema.safetensors"))
    return codec.requires_grad_(False)


@pytest.fixture
def mine(flowrun, folder):
    return lambda arguments, **more: flowrun("mine.toml", *arguments.split(), cwd=folder, **more)


def read(file):
    return torch.from_numpy(soundfile.read(file, dtype="float32")[0])[None, None]


def in_whole_hops(audio, hop=64):
    return torch.nn.functional.pad(audio, (0, -audio.shape[-1] % hop))


def test_training_logs_commitment_usage_and_validation(folder):
    logged = metrics(folder / "run")
    assert logged[20, "train/commitment"] > 0
    assert 0 < logged[20, "train/codebook_usage"] <= 1
    assert logged[20, "valid/mel_distance"] < logged[0, "valid/mel_distance"]


def test_the_flows_give_the_modules_own_codes_and_audio(mine, folder, module):
    audio = read(folder / "long.wav")
    codes = module.encode(in_whole_hops(audio))
    expected = module.decode(codes)[..., : audio.shape[-1]]
    mine("--flow encode init=run input=long.wav output=long.npy")
    assert np.array_equal(np.load(folder / "long.npy"), codes[0])
    assert codes.unique().numel() > 1
    mine("--flow decode init=run input=long.npy output=decoded.wav")
    assert soundfile.info(folder / "decoded.wav").samplerate == 24_000
    torch.testing.assert_close(read(folder / "decoded.wav"), expected)

    mine("--flow score init=exported input=long.wav output=long.csv")
    (row,) = csv.DictReader((folder / "long.csv").read_text().splitlines())
    assert float(row["bandwidth"]) == pytest.approx(3)
    assert float(row["codebook_usage"]) == pytest.approx(codes.unique().numel() / 256, abs=1e-3)


def test_an_export_holds_the_state_dict_and_the_facts(folder, module):
    torch.testing.assert_close(
        load_file(folder / "exported/model.safetensors"), module.state_dict()
    )
    assert json.loads((folder / "exported/config.json").read_text())["hop"] == 64


def test_pieces_give_the_whole_files_audio_exactly_or_nearly(folder, module):
    audio = read(folder / "long.wav")
    whole = module.decode(module.encode(in_whole_hops(audio)))[..., : audio.shape[-1]]
    torch.testing.assert_close(read(folder / "exact.wav"), whole)
    assert (read(folder / "faded.wav") - whole).norm() < 0.02 * whole.norm()


@pytest.mark.parametrize(
    ("how", "most"), [("", 96), ("model.codec.reach=640", 25), ("crossfade=0.02", 25)]
)
def test_a_model_gets_a_file_whole_unless_it_is_told_otherwise(mine, folder, how, most):
    counting = "model.codec.class=variants.py:Counting init.untrained=true piece_seconds=1"
    mine(f"--flow encode {counting} {how} input=long.wav output=sizes.npy --out none --overwrite")
    sizes = np.load(folder / "sizes.npy")
    assert sizes.shape == (1, 1504)
    assert most - 2 <= sizes.max() <= most


def test_a_state_lasts_for_one_file(run_nodes, folder, tmp_path):
    audio = sweep(2.5, 8000).astype(np.float32) + 0.1
    for name in "ab":
        record(tmp_path / f"in/{name}.wav", audio, 8000, subtype="FLOAT")
    run_nodes(f"""
        files = {{ type = "audio_pieces", path = "in", rate = 8000, channels = 1, seconds = 1 }}
        data  = {{ type = "batch", in = {{ audio = "files.audio", name = "files.name", length = "files.length" }}, size = 1 }}
        slope = {{ type = "forward", model = "net", in.audio = "data.audio" }}
        write = {{ type = "write_recording", in = {{ audio = "slope", name = "data.name", length = "data.length" }}, path = "out" }}
        [model]
        net = {{ type = "python", class = "{folder}/streaming.py:Difference" }}
    """)  # noqa: E501
    for name in "ab":
        assert np.array_equal(
            read(tmp_path / f"out/{name}.wav")[0, 0], np.diff(audio, prepend=np.float32(0))
        )


def test_the_recipe_follows_the_rate_of_a_codec_that_returns_only_audio(mine, folder):
    bare = "model.codec.class=variants.py:Bare"
    assert "rate = 16000" in mine(f"--preset tiny steps=5 {bare} --out bare").stdout
    assert metrics(folder / "bare")[5, "train/commitment"] == 0
    mine(f"--flow reconstruct {bare} init=bare input=long.wav output=bare.wav")
    info = soundfile.info(folder / "bare.wav")
    assert (info.samplerate, info.frames) == (16_000, 64_160)


def test_a_codec_with_bandwidths_is_scored_at_each(mine, folder):
    mine(
        "--flow score model.codec.class=variants.py:Wide "
        "init=exported input=long.wav output=wide.csv"
    )
    rows = csv.DictReader((folder / "wide.csv").read_text().splitlines())
    assert [(float(row["bandwidth"]), round(float(row["kbps"]))) for row in rows] == [
        (3, 3),
        (6, 6),
    ]


def test_codes_outside_the_codebook_are_refused(mine, folder):
    wrong = (
        "model.codec.class=variants.py:WrongCodes init=exported input=long.wav output=wrong.ecdc"
    )
    assert "256" in mine(f"--flow encode {wrong}", status=2).stderr
    assert not (folder / "wrong.ecdc").exists()


@pytest.mark.parametrize(
    "how", ["--device standin", "--ranks 2", "model.codec.kernels=true model.codec.recompute=true"]
)
def test_a_device_ranks_and_kernels_change_only_the_rounding(mine, folder, tmp_path, how):
    # The new critic's gradients on real and fake cancel down to their rounding, so it stays fixed.
    short = "--preset tiny steps=3 d_start=3 log_every=1 validate=false --threads 1"
    mine(f"{short} --out plain")
    mine(f"{short} {how} --out {tmp_path}")
    assert_same_up_to_rounding(tmp_path, folder / "plain")


def test_metas_codec_and_critic_train_on_the_tuned_kernels(
    flowrun, python_models, source_dir, tmp_path
):
    def first_step(kernels):
        short = f"--preset bench batch=1 seconds=0.1 steps=1 --out {tmp_path / kernels}"
        keys = [f"model.{name}.kernels={kernels}" for name in ("codec", "critic")]
        flowrun(source_dir / "tools/bench/meta_encodec.toml", *short.split(), *keys)
        return metrics(tmp_path / kernels)

    assert first_step("true") == pytest.approx(first_step("false"), rel=1e-4)


def test_a_published_codec_gives_its_own_codes_through_a_short_wrapper(flowrun, folder):
    from snac import SNAC

    assert len((folder / "snac_codec.py").read_text().splitlines()) < 20
    config = tomllib.loads((folder / "snac.toml").read_text())["model"]["codec"]["args"]
    snac = SNAC(attn_window_size=None, **config)
    snac.load_state_dict(load_file(folder / "snac-run/checkpoints/latest/codec_ema.safetensors"))
    encode = ["--flow", "encode", "init=snac-run", "input=long.wav", "output=snac.npy"]
    flowrun("snac.toml", *encode, cwd=folder)
    codes = np.load(folder / "snac.npy")
    slow, middle, fast = snac.encode(read(folder / "long.wav"))
    for ours, theirs in [(codes[:1], slow), (codes[1:3], middle), (codes[3:], fast)]:
        assert np.array_equal(ours.T.ravel(), theirs[0])
    assert len((folder / "snac-scores/scores.csv").read_text().splitlines()) == 3
