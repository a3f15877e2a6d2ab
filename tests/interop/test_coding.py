"""Encoding and decoding, beside transformers and Meta's package."""

import json
import runpy
import struct
import sys

import encodec
import numpy as np
import pytest
import soundfile
import torch
from codecs_for_tests import SHAPES, code, signal
from safetensors.numpy import load_file
from sounds import assert_same_audio


def write_signal(file, model, seconds, seed=0):
    audio = signal(model, seconds, seed)
    file.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(file, audio.T, model.config.sampling_rate, "FLOAT")
    return audio


def read_audio(file):
    return soundfile.read(file, dtype="float32", always_2d=True)[0].T


@pytest.mark.parametrize("shape", SHAPES)
def test_codes_and_audio_are_those_of_transformers(codec, saved_model, tmp_path, shape):
    model, folder = saved_model(shape)
    audio = write_signal(tmp_path / "in.wav", model, 2.1234)
    bandwidth = model.config.target_bandwidths[:2][-1]
    codes, decoded = code(model, audio, bandwidth)
    assert len(np.unique(codes)) > 10

    # In one piece, and in three.
    for seconds, file in ((10, "whole.npy"), (1, "pieces.ecdc")):
        common = {"init": folder, "piece_seconds": seconds}
        codec("encode", input="in.wav", output=file, bandwidth=bandwidth, **common)
        codec("decode", input=file, output="out.wav", **common)
        assert_same_audio(read_audio(tmp_path / "out.wav"), decoded)
    np.testing.assert_array_equal(np.load(tmp_path / "whole.npy"), codes)


@pytest.mark.parametrize("shape", ["small", "odd", "trimmed", "segments"])
def test_pieces_change_nothing(codec, saved_model, tmp_path, shape):
    model, folder = saved_model(shape)
    soundfile.write(tmp_path / "in.flac", signal(model, 5.01).T, 10_000)
    for seconds in (1, 2, 60):
        common = {"init": folder, "input": "in.flac", "piece_seconds": seconds}
        codec("encode", output=f"{seconds}.safetensors", **common)
        codec("reconstruct", output=f"{seconds}.wav", **common)
    whole = load_file(tmp_path / "60.safetensors")
    duration = soundfile.info(tmp_path / "in.flac").duration
    assert whole["length"].tolist() == [round(duration * model.config.sampling_rate)]
    for seconds in (1, 2):
        pieces = load_file(tmp_path / f"{seconds}.safetensors")
        np.testing.assert_array_equal(pieces["codes"], whole["codes"])
        assert_same_audio(read_audio(tmp_path / f"{seconds}.wav"), read_audio(tmp_path / "60.wav"))
    codec("decode", init=folder, input="1.safetensors", output="decoded.wav", piece_seconds=3)
    assert_same_audio(read_audio(tmp_path / "decoded.wav"), read_audio(tmp_path / "60.wav"))


def test_group_norm_over_a_minute_gives_the_codes_of_the_whole(codec, saved_model, tmp_path):
    model, folder = saved_model("group")
    audio = write_signal(tmp_path / "in.wav", model, 70.003)
    codec("encode", init=folder, input="in.wav", output="a.npy")
    codec("encode", init=folder, input="in.wav", output="b.npy", piece_seconds=7)
    codec("decode", init=folder, input="a.npy", output="out.wav")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), np.load(tmp_path / "b.npy"))
    codec("reconstruct", init=folder, input="in.wav", output="whole.wav", piece_seconds=100)
    assert np.mean(np.load(tmp_path / "a.npy") == code(model, audio, 3.0)[0]) > 0.999
    assert_same_audio(read_audio(tmp_path / "out.wav"), read_audio(tmp_path / "whole.wav"))
    assert read_audio(tmp_path / "out.wav").shape == audio.shape


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("shape", ["24khz", "48khz"])
def test_metas_package_reads_our_files_and_we_read_its(
    codec, saved_model, source_dir, tmp_path, monkeypatch, shape
):
    model, folder = saved_model(shape)
    theirs = getattr(encodec.EncodecModel, f"encodec_model_{shape}")(pretrained=False).eval()
    rename = runpy.run_path(source_dir / "tools/convert_encodec_pytorch.py")["transformers_name"]
    weights = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor
        for name, tensor in model.state_dict().items()
    }
    theirs.load_state_dict({name: weights[rename(name)] for name in theirs.state_dict()})
    theirs.name = f"encodec_{shape}"
    theirs.set_target_bandwidth(6.0)
    monkeypatch.setitem(sys.modules["encodec.compress"].MODELS, theirs.name, lambda: theirs)

    audio = write_signal(tmp_path / "in.wav", model, 1.5)
    codec("encode", init=folder, input="in.wav", output="ours.ecdc", bandwidth=6)
    (tmp_path / "theirs.ecdc").write_bytes(encodec.compress(theirs, torch.from_numpy(audio)))
    codec("decode", init=folder, input="theirs.ecdc", output="out.wav")
    decoded, _ = encodec.decompress((tmp_path / "ours.ecdc").read_bytes())
    assert_same_audio(read_audio(tmp_path / "out.wav"), decoded.detach().numpy())
    if not model.config.normalize:
        ours = (tmp_path / "ours.ecdc").read_bytes()
        assert with_header(ours, codec=None) == (tmp_path / "theirs.ecdc").read_bytes()


@pytest.mark.parametrize("kind", ["ecdc", "safetensors"])
def test_a_folder_keeps_its_tree_and_every_length(codec, saved_model, tmp_path, kind):
    model, folder = saved_model("small")
    lengths = {"a": 1, "b/c": 39, "b/d e": 8000, "f": 16_001}
    for name, samples in lengths.items():
        write_signal(tmp_path / f"in/{name}.wav", model, (samples + 0.5) / 8000)
    (tmp_path / "in/broken.wav").write_text("no audio")
    poisoned = signal(model, 3)
    poisoned[0, 20_000] = np.nan
    soundfile.write(tmp_path / "in/nan.wav", poisoned.T, 8000, "FLOAT")

    result = codec(
        "encode", init=folder, input="in", output="codes", piece_seconds=1, code_format=kind
    )
    assert "broken.wav" in result.stderr
    assert "non-finite" in result.stderr
    assert "generated audio" not in result.stdout
    codec("decode", init=folder, input="codes", output="out", piece_seconds=1)
    made = {str(file.relative_to(tmp_path / "out")) for file in (tmp_path / "out").rglob("*.*")}
    assert made == {f"{name}.wav" for name in lengths}
    for name, samples in lengths.items():
        assert soundfile.info(tmp_path / f"out/{name}.wav").frames == samples


def test_plain_arrays_of_a_language_model_decode(codec, saved_model, tmp_path):
    model, folder = saved_model("small")
    codes, decoded = code(model, signal(model, 3), 2.0)
    common = {"init": folder, "input": "made.npy", "piece_seconds": 1}
    for array in (codes[None], np.asfortranarray(codes.astype(np.uint8))):
        np.save(tmp_path / "made.npy", array)
        codec("decode", output="out.wav", **common)
        assert_same_audio(read_audio(tmp_path / "out.wav"), decoded)
    codes[0, 300] = 32
    np.save(tmp_path / "made.npy", codes)
    assert "to 32" in codec("decode", output="no.wav", status=2, **common).stderr
    assert not [file for file in tmp_path.iterdir() if "no.wav" in file.name]


def with_header(data, **changes):
    """None removes a key."""
    size = struct.unpack(">I", data[5:9])[0]
    fields = json.loads(data[9 : 9 + size]) | changes
    header = json.dumps({key: value for key, value in fields.items() if value is not None}).encode()
    return data[:5] + struct.pack(">I", len(header)) + header + data[9 + size :]


def test_bad_files_are_refused_with_the_reason(codec, saved_model, tmp_path):
    model, folder = saved_model("small")
    write_signal(tmp_path / "in.wav", model, 1)
    codec("encode", init=folder, input="in.wav", output="good.ecdc")
    good = (tmp_path / "good.ecdc").read_bytes()
    for data, reason in [
        (good[:-1], "truncated"),
        (good[:20], "inside its header"),
        (good + b"x", "too long"),
        (b"RIFF" + good[4:8] + b"!", "does not start with ECDC"),
        (good[:4] + b"\1" + good[5:], "version 1"),
        (good[:5] + b"\xff" * 4 + good[9:], "malformed"),
        (good[:9] + b"[" + good[10:], "no JSON"),
        (with_header(good, lm=True), "language model"),
        (with_header(good, al=10**18), "claims a length"),
        (with_header(good, nc=5), "5 codebooks"),
        (with_header(good, m="encodec_48khz"), "another model"),
    ]:
        (tmp_path / "bad.ecdc").write_bytes(data)
        refused = codec("decode", init=folder, input="bad.ecdc", output="no.wav", status=2)
        assert reason in refused.stderr
    other = saved_model("segments")[1]
    refused = codec("decode", init=other, input="good.ecdc", output="no.wav", status=2)
    assert "another" in refused.stderr
    assert not (tmp_path / "no.wav").exists()


def test_a_mistaken_command_loses_nothing(codec, saved_model, tmp_path):
    model, folder = saved_model("small")
    for name in ("a", "b"):
        write_signal(tmp_path / f"in/{name}.wav", model, 0.1)
    before = (tmp_path / "in/a.wav").read_bytes()
    for params, reason in [
        ({"input": "in/a.wav", "output": "in/a.wav"}, "overwrite the input"),
        ({"input": "in", "output": "in"}, "overwrite the input"),
        ({"input": "in", "output": "one.wav"}, "name a folder"),
        ({"input": "in/a.wav", "output": "a.mp3"}, ".wav or .flac"),
        ({"input": "in/a.wav", "output": "a.wav", "bandwidth": 50}, "1 to 4 kbps"),
        ({"input": "in/a.wav"}, "output=..."),
    ]:
        assert reason in codec("reconstruct", init=folder, status=2, **params).stderr
    assert (tmp_path / "in/a.wav").read_bytes() == before
    assert list(tmp_path.iterdir()) == [tmp_path / "in"]
