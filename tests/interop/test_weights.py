"""Weights on their way in and out: export, the hub's cache, the converter, fine-tuning."""

import argparse
import json
import os
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import soundfile
import torch
from codecs_for_tests import code, signal
from safetensors.torch import load_file
from transformers import EncodecModel


def assert_codes_agree(codec, init, model, tmp_path, env=None):
    audio = signal(model, 0.33)
    soundfile.write(tmp_path / "in.wav", audio.T, model.config.sampling_rate, "FLOAT")
    codec("encode", init=init, input="in.wav", output="codes.npy", env=env)
    codec("decode", init=init, input="codes.npy", output="out.wav", env=env)
    codes, decoded = code(model, audio, model.config.target_bandwidths[-1])
    np.testing.assert_array_equal(np.load(tmp_path / "codes.npy"), codes)
    ours = soundfile.read(tmp_path / "out.wav", always_2d=True)[0].T
    np.testing.assert_allclose(ours, decoded, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["model.codec.lstm_layers=0", "model.codec.norm=none", "bandwidths=[4.1]"],
        ["channels=2", "model.codec.norm=time_group_norm", "model.codec.segment=0.05"],
    ],
)
def test_transformers_loads_an_export_and_computes_the_same(codec, tmp_path, settings):
    codec("train", "--preset", "tiny", "--out", "run", *settings, steps=4, validate="false")
    assert "Checked" in codec("export", "--out", "run", output="model").stdout
    model, loading = EncodecModel.from_pretrained(tmp_path / "model", output_loading_info=True)
    assert not any(loading.values()), loading
    assert_codes_agree(codec, "run", model, tmp_path)


def test_an_export_refuses_what_would_not_load_or_would_replace(codec, saved_model, tmp_path):
    odd = ["model.codec.codebook_size=20", "--preset=tiny", "init.untrained=true"]
    assert "power of 2" in codec("export", *odd, output="model", status=2).stderr
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    refused = codec("export", init=saved_model("small")[1], output=".", status=2)
    assert "another kind of model" in refused.stderr


def test_a_hub_model_is_downloaded_once_into_the_standard_cache(
    codec, saved_model, serve_as_hub, tmp_path
):
    env = serve_as_hub(saved_model("small")[1], "me/codec")
    offline = env | {"HF_HUB_OFFLINE": "1"}
    refused = codec("export", init="hf:me/codec", output="a", env=offline, status=2)
    assert "hf download me/codec" in refused.stderr
    assert "404" in codec("export", init="hf:me/other", output="a", env=env, status=2).stderr
    assert "names no model" in codec("export", init="hf:../x", output="a", env=env, status=2).stderr
    codec("export", init="hf:me/codec", output="a", env=env)
    assert huggingface_hub.try_to_load_from_cache("me/codec", "config.json", tmp_path / "hf/hub")
    assert_codes_agree(codec, "hf:me/codec", saved_model("small")[0], tmp_path, offline)


def test_the_released_weights_if_they_are_cached(codec, tmp_path):
    name = "facebook/encodec_24khz"
    if not isinstance(huggingface_hub.try_to_load_from_cache(name, "model.safetensors"), str):
        pytest.skip(f"run `hf download {name}` to test with the released weights")
    model = EncodecModel.from_pretrained(name, local_files_only=True)
    assert_codes_agree(codec, f"hf:{name}", model, tmp_path)


def convert(source_dir, *arguments):
    command = [sys.executable, source_dir / "tools/convert_encodec_pytorch.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_converted_checkpoint_decodes_its_trainers_file(codec, source_dir, tmp_path):
    vectors = load_file(source_dir / "tests/data/encodec/generator_stereo.safetensors")
    weights = {"module." + name[2:]: each for name, each in vectors.items() if name[:2] == "w."}
    stored = {"epoch": 3, "model_state_dict": weights, "config": argparse.Namespace(lr=1)}
    torch.save(stored, tmp_path / "codec.pt")
    flags = ["--segment", "0.005", "--overlap", "0.1"]
    result = convert(source_dir, tmp_path / "codec.pt", tmp_path / "model", *flags)
    assert result.returncode == 0, result.stderr
    (tmp_path / "a.ecdc").write_bytes(bytes(vectors["ecdc.fork"].tolist()))
    codec("decode", init="model", input="a.ecdc", output="a.wav")
    decoded = soundfile.read(tmp_path / "a.wav")[0].T
    np.testing.assert_allclose(decoded, vectors["eval.y"][0], atol=1e-5)
    assert "no pickles" in codec("export", init="codec.pt", output="x", status=2).stderr


def test_the_converter_runs_no_code(source_dir, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"model_state_dict": {"a": torch.zeros(1)}, "trap": Trap()}, tmp_path / "trap.pt")
    assert convert(source_dir, tmp_path / "trap.pt", tmp_path / "model").returncode == 2
    assert list(tmp_path.iterdir()) == [tmp_path / "trap.pt"]


def test_fine_tuning_with_freeze_keeps_the_codes_and_resumes(codec, saved_model, tmp_path):
    model, folder = saved_model("small")
    tune = ["steps=10", "g_start=3", "freeze=true", "batch=2", "seconds=0.25"]
    tune += ["valid.files.limit=2", "model.critic.filters=4", "--preset=finetune", "--out=run"]
    assert "init=" in codec("train", *tune, status=2).stderr
    codec("train", *tune, "--stop-at", 3, init=folder)
    warmed = load_file(tmp_path / "run/checkpoints/latest/codec.safetensors")
    codec("train", *tune, init=folder)
    tuned = load_file(tmp_path / "run/checkpoints/latest/codec.safetensors")
    changed = {name.split(".")[0] for name in tuned if not torch.equal(tuned[name], warmed[name])}
    assert changed == {"decoder"}
    bias = model.state_dict()["decoder.layers.0.conv.bias"]
    assert torch.equal(warmed["decoder.model.0.conv.conv.bias"], bias)

    audio = signal(model, 1)
    soundfile.write(tmp_path / "in.wav", audio.T, 8000, "FLOAT")
    codec("encode", init="run", input="in.wav", output="codes.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "codes.npy"), code(model, audio, 4.0)[0])
    lines = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    distances = [line["valid/mel_distance"] for line in lines if "valid/mel_distance" in line]
    assert distances[-1] < distances[0]
