"""DAC and Mimi, beside transformers and the vectors of descript-audio-codec."""

import json
import runpy

import numpy as np
import pytest
import transformers
from newer_codecs import code, dac, speechlike
from safetensors.numpy import load_file, save_file
from sounds import assert_same_audio, read_mono, record

BOTH = pytest.mark.parametrize("recipe", ["dac", "mimi"])


def record_for(model, path, seconds, seed=0):
    rate = model.config.sampling_rate
    audio = speechlike(seconds, rate, seed)
    record(path, audio, rate, subtype="FLOAT")
    return audio


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


@BOTH
def test_codes_and_audio_are_those_of_transformers(codec, saved_model, tmp_path, recipe):
    model, folder = saved_model(recipe)
    audio = record_for(model, tmp_path / "in.wav", 1.2345)
    codes, decoded = code(model, audio)
    assert len(np.unique(codes)) > 20
    for seconds in (10, 0.3, 0.001):
        common = {"recipe": recipe, "init": folder, "piece_seconds": seconds}
        codec("encode", input="in.wav", output="codes.npy", **common)
        np.testing.assert_array_equal(np.load(tmp_path / "codes.npy"), codes)
        codec("decode", input="codes.npy", output="out.wav", **common)
        assert_same_audio(read_mono(tmp_path / "out.wav"), decoded)

    two = {"dac": 4.8, "mimi": 1.8}[recipe]
    codec("reconstruct", recipe=recipe, init=folder, input="in.wav", output="2.wav", bandwidth=two)
    assert_same_audio(read_mono(tmp_path / "2.wav"), code(model, audio, 2)[1])
    refused = codec("encode", input="in.wav", output="x.npy", bandwidth=99, status=2, **common)
    assert "kbps, not 99" in refused.stderr


def test_wide_layers_agree_with_transformers(codec, tmp_path):
    model = dac(encoder_hidden_size=64, decoder_hidden_size=384, downsampling_ratios=[2, 4])
    model.save_pretrained(tmp_path / "wide")
    codes, decoded = code(model, record_for(model, tmp_path / "in.wav", 0.1))
    codec("encode", recipe="dac", init="wide", input="in.wav", output="codes.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "codes.npy"), codes)
    codec("decode", recipe="dac", init="wide", input="codes.npy", output="out.wav")
    assert_same_audio(read_mono(tmp_path / "out.wav"), decoded)


@BOTH
def test_transformers_loads_the_export_of_a_run(flowrun, codec, tmp_path, recipe):
    flowrun(recipe, "--preset", "tiny", "--out", tmp_path / "run")
    codec("export", recipe=recipe, init="run", output="exported")
    model, report = transformers.AutoModel.from_pretrained(
        tmp_path / "exported", output_loading_info=True
    )
    assert not any(report.values())
    features = transformers.AutoFeatureExtractor.from_pretrained(tmp_path / "exported")
    assert features.sampling_rate == model.config.sampling_rate
    codes, decoded = code(model, record_for(model, tmp_path / "in.wav", 0.77))
    codec("encode", recipe=recipe, init="run", input="in.wav", output="codes.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "codes.npy"), codes)
    codec("decode", recipe=recipe, init="exported", input="codes.npy", output="out.wav")
    assert_same_audio(read_mono(tmp_path / "out.wav"), decoded)


@BOTH
@pytest.mark.parametrize("freeze", [False, True])
def test_fine_tuning_can_keep_the_codes(codec, saved_model, tmp_path, recipe, freeze):
    model, folder = saved_model(recipe)
    codes, decoded = code(model, record_for(model, tmp_path / "in.wav", 0.5))
    small = ["model.mpd.widths=[2,2,2,2,2]"] if recipe == "dac" else []
    params = {"steps": 4, "seconds": 0.1, "lr": 1e-2, "validate": "false"}
    params |= {"data": "builtin:audio", "freeze": str(freeze).lower()}
    codec(
        "train",
        "--preset",
        "finetune",
        "--out",
        "run",
        *small,
        recipe=recipe,
        init=folder,
        **params,
    )
    codec("encode", recipe=recipe, init="run", input="in.wav", output="codes.npy")
    assert np.array_equal(np.load(tmp_path / "codes.npy"), codes) == freeze
    codec("decode", recipe=recipe, init="run", input="codes.npy", output="out.wav")
    assert np.abs(read_mono(tmp_path / "out.wav") - decoded).max() > 1e-3


def test_dac_trains_as_its_own_package_does(flowrun, source_dir, tmp_path):
    """Three steps of both sides, with every loss, both clips and the decay of the rate."""
    vectors = source_dir / "tests/data/dac"
    maker = runpy.run_path(str(vectors / "inputs.py"))
    expected = json.loads((vectors / "trajectory.json").read_text())
    (tmp_path / "start").mkdir()
    for model, shapes in expected["shapes"].items():
        save_file(maker["weights"](shapes), tmp_path / f"start/{model}.safetensors")
    for index, audio in enumerate(maker["clips"]()):
        record(tmp_path / f"clips/{index}.wav", audio, maker["RATE"], subtype="FLOAT")
    settings = ["data=clips", "valid_data=clips", "init=start", "--out", "run"]
    flowrun(vectors / "trajectory.toml", *settings, cwd=tmp_path)

    rows = [row for row in metrics(tmp_path / "run") if "train/mel" in row]
    assert len(rows) == len(expected["steps"]) == 3
    for row, losses in zip(rows, expected["steps"], strict=True):
        assert {name: row[f"train/{name}"] for name in losses} == pytest.approx(losses, rel=2e-4)
    for model, changes in expected["changes"].items():
        ends = load_file(tmp_path / f"run/checkpoints/latest/{model}.safetensors")
        starts = load_file(tmp_path / f"start/{model}.safetensors")
        ours = {name: float(np.linalg.norm(ends[name] - starts[name])) for name in changes}
        assert ours == pytest.approx(changes, rel=2e-2)


def test_the_first_codebook_learns_from_a_teacher(flowrun, tmp_path):
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    sizes |= {"intermediate_size": 16, "conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 2}
    transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**sizes)).save_pretrained(tmp_path / "t")
    teacher = ["distillation=10", "teacher=t", "teacher_layer=1", "--preset", "tiny"]
    wrong = flowrun("mimi", *teacher, cwd=tmp_path, status=2)
    assert "one width" in wrong.stderr
    flowrun(
        "mimi", *teacher, "teacher_width=16", "steps=40", "lr=1e-2", "--out", "run", cwd=tmp_path
    )
    rows = metrics(tmp_path / "run")
    losses = [row["train/distillation"] for row in rows if "train/distillation" in row]
    assert losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize(
    ("recipe", "model", "critic"),
    [
        ("encodec", "critic", 'type = "multi_band_discriminator"\nfilters = 4'),
        ("mimi", "critic", 'type = "multi_period_discriminator"\nwidths = [2, 2, 2, 2, 2]'),
        ("dac", "mbd", 'type = "ms_stft_discriminator"\nn_ffts = [256]'),
        ("vocos", "mpd", 'type = "multi_scale_discriminator"\nwidths = [2, 2, 2, 2, 2, 2, 2]'),
        ("hifigan", "msd", 'type = "multi_band_discriminator"\nfilters = 4'),
    ],
)
def test_any_critic_works_with_any_recipe(flowrun, tmp_path, recipe, model, critic):
    graph = f'format = 1\nextends = "{recipe}"\n[model.{model}]\n{critic}\n'
    (tmp_path / "mine.toml").write_text(graph)
    flowrun("mine.toml", "--preset", "tiny", "steps=5", "--out", "run", cwd=tmp_path)
    assert any(row.get("train/feature", 0) > 0 for row in metrics(tmp_path / "run"))


def test_a_mimi_of_another_kind_is_refused(codec, saved_model, tmp_path):
    config = json.loads((saved_model("mimi")[1] / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"hidden_act": "silu"}))
    refused = codec("export", recipe="mimi", init=".", output="out", status=2)
    assert 'its hidden_act is "silu"' in refused.stderr
