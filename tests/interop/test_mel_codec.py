"""EnCodec's mel networks, which the preset `speech` trains."""

import numpy as np
import onnxruntime
import pytest
from newer_codecs import speechlike
from ranks import metrics
from sounds import assert_same_audio, read_mono, record

SMALL = ["model.codec.mel_width=32", "model.codec.mel_blocks=1", "data=builtin:speech"]


@pytest.fixture(scope="module")
def run(flowrun, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mel") / "run"
    brief = ["steps=80", "warmup=5", "d_start=78", "valid.files.limit=2", "--threads", 1]
    flowrun("encodec", "--preset", "speech", *SMALL, *brief, "--out", folder)
    return folder


def test_it_learns_and_its_critic_can_join(run):
    logged = metrics(run)
    first, last = (logged[step, "valid/mel_distance"] for step in (0, 80))
    assert last < 0.8 * first
    assert logged[80, "train/critic"] > 0


def test_pieces_and_onnx_give_the_whole_files_codes_and_audio(codec, run, tmp_path):
    clip = speechlike(0.777, 16_000)
    record(tmp_path / "in.wav", clip, 16_000, subtype="FLOAT")
    for name, seconds in (("whole", 10), ("pieces", 0.05)):
        settings = {"init": run, "piece_seconds": seconds}
        codec("encode", input="in.wav", output=f"{name}.npy", bandwidth=6, **settings)
        codec("decode", input="whole.npy", output=f"{name}.wav", **settings)
    codes, audio = np.load(tmp_path / "whole.npy"), read_mono(tmp_path / "whole.wav")
    assert (codes.shape, audio.shape) == ((6, 98), clip.shape)
    np.testing.assert_array_equal(np.load(tmp_path / "pieces.npy"), codes)
    assert_same_audio(read_mono(tmp_path / "pieces.wav"), audio)

    assert "format=onnx" in codec("export", init=run, output="hf", status=2).stderr
    codec("export", init=run, output="onnx", format="onnx", bandwidth=6)
    encoder, decoder = (
        onnxruntime.InferenceSession(tmp_path / f"onnx/{name}.onnx")
        for name in ("encoder", "decoder")
    )
    # Its STFT is a convolution, which rounds otherwise.
    assert (encoder.run(None, {"audio": clip[None, None]})[0][0] == codes).mean() > 0.98
    (theirs,) = decoder.run(None, {"codes": codes[None].astype(np.int64)})
    assert_same_audio(theirs[0, 0, : len(clip)], audio)


def test_a_batch_gives_each_file_its_own_codes(codec, run, tmp_path):
    for seed, seconds in enumerate((0.3, 0.1111, 0.001)):
        record(tmp_path / f"in/{seed}.wav", speechlike(seconds, 16_000, seed), 16_000)
    for batch in (1, 3):
        codec("encode", init=run, input="in", output=f"by{batch}", code_format="npy", batch=batch)
    for seed in range(3):
        np.testing.assert_array_equal(*(np.load(tmp_path / f"by{n}/{seed}.npy") for n in (1, 3)))


def test_the_weights_choose_the_networks_whatever_the_preset(codec, saved_model, tmp_path):
    record(tmp_path / "in.wav", speechlike(0.1, 24_000), 24_000)
    for name, preset in (("a", []), ("b", ["--preset", "speech"])):
        codec("encode", *preset, init=saved_model("small")[1], input="in.wav", output=f"{name}.npy")
    assert (tmp_path / "a.npy").read_bytes() == (tmp_path / "b.npy").read_bytes()
