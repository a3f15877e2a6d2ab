"""Vocos, beside the vocos package."""

import json
import os
import pickle
import runpy
import sys

import pytest
import torch
from newer_codecs import save_vocos, speechlike
from safetensors.torch import load_file, save_file
from sounds import assert_same_audio, read_mono, record
from vocos import discriminators, loss


@pytest.fixture
def convert(source_dir, monkeypatch, tmp_path):
    def run(source, output):
        monkeypatch.setattr(
            sys, "argv", ["convert", str(tmp_path / source), str(tmp_path / output)]
        )
        runpy.run_path(str(source_dir / "tools/convert_vocos.py"), run_name="__main__")

    return run


@pytest.mark.parametrize("padding", ["center", "same"])
def test_a_converted_model_gives_the_audio_of_the_package(codec, convert, tmp_path, padding):
    model = save_vocos(tmp_path / "theirs", padding)
    convert("theirs", "ours")
    audio = speechlike(0.7001, 24_000)
    record(tmp_path / "in.wav", audio, 24_000, subtype="FLOAT")
    expected = model(torch.from_numpy(audio)[None])[0].numpy()
    for seconds in (10, 0.1):
        files = {"input": "in.wav", "output": "out.wav"}
        codec("reconstruct", recipe="vocos", init="ours", piece_seconds=seconds, **files)
        actual = read_mono(tmp_path / "out.wav")
        assert len(actual) == len(audio)
        assert_same_audio(actual[: len(expected)], expected)

    codec("export", recipe="vocos", init="ours", output="again")
    report = model.load_state_dict(load_file(tmp_path / "again/model.safetensors"), strict=False)
    assert not report.unexpected_keys
    assert all(name.endswith(("window", ".fb")) for name in report.missing_keys)


def test_the_converter_runs_no_pickle(convert, tmp_path, capsys):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    save_vocos(tmp_path / "theirs")
    (tmp_path / "theirs/pytorch_model.bin").write_bytes(pickle.dumps(Trap(), protocol=2))
    with pytest.raises(SystemExit):
        convert("theirs", "ours")
    assert "more than tensors" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["theirs"]


def test_a_step_has_the_losses_of_the_package(flowrun, convert, tmp_path):
    model = save_vocos(tmp_path / "theirs")
    convert("theirs", "ours")
    critics = {
        "mpd": discriminators.MultiPeriodDiscriminator(periods=(3,)),
        "mbd": discriminators.MultiResolutionDiscriminator(fft_sizes=(512, 256)),
    }
    for name, critic in critics.items():
        save_file(dict(critic.named_parameters()), tmp_path / f"{name}.safetensors")
    audio = speechlike(0.08, 24_000)
    record(tmp_path / "clips/a.wav", audio, 24_000, subtype="FLOAT")
    params = ["steps=1", "batch=1", "frames=30", "augment=false", "validate=false", "log_every=1"]
    params += ["optimizer.d.lr=1e-30", "model.mpd.periods=[3]", "model.mbd.n_ffts=[512,256]"]
    params += [f"model.{name}.weights={name}.safetensors" for name in critics]
    params += ["data=clips", "valid_data=clips", "init=ours", "--out", "run"]
    flowrun("vocos", *params, cwd=tmp_path)

    real = torch.from_numpy(audio)[None]
    fake = model(real).clone()
    expected = {"mel": loss.MelSpecReconstructionLoss(24_000, 256, 64, 20)(fake, real).item()}
    expected |= dict.fromkeys(["critic", "adversarial", "feature"], 0)
    for critic, weight in zip(critics.values(), (1, 0.1), strict=True):
        on_real, on_fake, of_real, of_fake = critic(real, fake)
        share = weight / len(on_real)
        expected["critic"] += share * loss.DiscriminatorLoss()(on_real, on_fake)[0].item()
        expected["adversarial"] += share * loss.GeneratorLoss()(on_fake)[0].item()
        expected["feature"] += share * loss.FeatureMatchingLoss()(of_real, of_fake).item()
    row = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[0])
    assert {name: row[f"train/{name}"] for name in expected} == pytest.approx(expected, rel=1e-4)
