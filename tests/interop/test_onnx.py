"""Exported graphs in ONNX Runtime, beside the peers and flowrun itself."""

import codecs_for_tests
import newer_codecs
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from safetensors.numpy import save_file
from sounds import assert_same_audio, read_mono, record


def load(file):
    """A function from the graph's inputs to its outputs."""
    onnx.checker.check_model(file)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(file, options)

    def run(**inputs):
        return session.run(None, inputs)

    run.shapes = {each.name: each.shape for each in session.get_inputs()}
    return run


@pytest.fixture
def export(codec, tmp_path):
    def run(recipe, *arguments, **params):
        codec("export", *arguments, recipe=recipe, format="onnx", output="onnx", **params)
        return {file.stem: load(file) for file in (tmp_path / "onnx").glob("*.onnx")}

    return run


@pytest.mark.parametrize("recipe", ["dac", "mimi"])
def test_newer_codecs_take_any_length_and_batch(export, saved_model, recipe):
    model, folder = saved_model(recipe)
    graphs = export(recipe, init=folder)
    for seconds in (0.001, 0.1333, 0.9):
        clips = [newer_codecs.speechlike(seconds, 24_000, seed) for seed in (0, 1)]
        (codes,) = graphs["encoder"](audio=np.stack(clips)[:, None])
        assert codes.dtype == np.int64
        for count in (1, 3, 4):
            (audio,) = graphs["decoder"](codes=codes[:, :count])
            for item, clip in enumerate(clips):
                expected_codes, expected = newer_codecs.code(model, clip, count)
                np.testing.assert_array_equal(codes[item, :count], expected_codes)
                assert_same_audio(audio[item, 0, : len(clip)], expected)


@pytest.mark.parametrize("shape", ["small", "odd", "trimmed", "segments"])
def test_encodec_takes_any_length(export, saved_model, shape):
    model, folder = saved_model(shape)
    bandwidth = model.config.target_bandwidths[0]
    graphs = export("encodec", init=folder, bandwidth=bandwidth)
    for seconds in (0.0005, 0.0301, 0.0777) + (() if shape == "segments" else (0.9,)):
        clip = codecs_for_tests.signal(model, seconds, 0)
        expected_codes, expected = codecs_for_tests.code(model, clip, bandwidth)
        codes, *scale = graphs["encoder"](audio=clip[None])
        np.testing.assert_array_equal(codes[0], expected_codes)
        (audio,) = graphs["decoder"](codes=codes, **({"scale": scale[0]} if scale else {}))
        assert_same_audio(audio[0, :, : clip.shape[1]], expected)


@pytest.mark.parametrize("padding", ["reflect", "zeros"])
def test_causal_encodec_goes_block_by_block(codec, export, padding):
    shape = [f"model.codec.padding={padding}", "model.codec.normalize=false"]
    codec("train", "--preset", "tiny", "--out", "run", *shape, steps=3, validate="false")
    graphs = export("encodec", init="run")
    clips = np.stack([newer_codecs.speechlike(0.2, 24_000, seed)[None] for seed in (0, 1)])
    (codes,) = graphs["encoder"](audio=clips)
    (audio,) = graphs["decoder"](codes=codes)
    assert len(np.unique(codes)) > 5

    def in_blocks(graph, name, signal, hop):
        state, results = np.zeros((2, graph.shapes["state"][1]), np.float32), []
        ends = [7 if padding == "reflect" else 1, 8, 9, 12, *range(13, 60)]
        for block in np.split(signal, [hop * end for end in ends], axis=2):
            result, state = graph(**{name: block, "state": state})
            results.append(result)
        return np.concatenate(results, 2)

    np.testing.assert_array_equal(in_blocks(graphs["encoder_stream"], "audio", clips, 80), codes)
    assert_same_audio(in_blocks(graphs["decoder_stream"], "codes", codes, 1), audio)


def test_vocos_takes_any_length(export, tmp_path):
    model = newer_codecs.save_vocos(tmp_path / "theirs")
    weights = {name: it.detach().numpy() for name, it in model.named_parameters()}
    save_file(weights, tmp_path / "vocoder.safetensors")
    shape = ["n_fft=256", "hop=64", "feature_size=20", "model.vocoder.blocks=2"]
    shape += ["model.vocoder.width=32", "model.vocoder.inner_width=48"]
    graphs = export("vocos", *shape, init="vocoder.safetensors", data="builtin:audio")
    for seconds in (0.01, 0.4321):
        clips = np.stack([newer_codecs.speechlike(seconds, 24_000, seed) for seed in (0, 1)])
        expected = model.feature_extractor(torch.from_numpy(clips))
        np.testing.assert_allclose(graphs["encoder"](audio=clips[:, None])[0], expected, atol=1e-3)
        (audio,) = graphs["decoder"](features=expected.numpy())
        assert_same_audio(audio[:, 0], model.decode(expected).numpy())


def test_hifigan_gives_flowruns_audio(codec, export, tmp_path):
    codec("train", "--preset", "tiny", "--out", "run", recipe="hifigan", steps=1)
    features = np.random.default_rng(0).standard_normal((37, 16), np.float32)
    record(tmp_path / "in/a.wav", np.zeros(37 * 160))
    (tmp_path / "features").mkdir()
    np.save(tmp_path / "features/a.npy", features)
    files = {"input": "in", "output": "out.wav", "features_from": "features"}
    codec("reconstruct", "reconstruct.write.bits=32", recipe="hifigan", init="run", **files)
    (audio,) = export("hifigan", init="run")["decoder"](features=features.T[None].copy())
    assert_same_audio(audio[0, 0], read_mono(tmp_path / "out.wav"))


def test_a_name_that_ends_in_onnx_is_refused(codec, saved_model, tmp_path):
    refused = codec("export", init=saved_model("small")[1], output="m.onnx", status=2)
    assert "format=onnx output=m" in refused.stderr
    assert not (tmp_path / "m.onnx").exists()


PYTHON_CODEC = """
import math
import torch

class Codec(torch.nn.Module):
    sample_rate, hop, codebook_size = 8000, 16, 8

    def __init__(self, fixes_length=False):
        super().__init__()
        self.fixes_length = fixes_length
        self.encoder = torch.nn.Conv1d(1, 16, 16, 16, bias=False)
        self.table = torch.nn.Embedding(8, 4)
        self.decoder = torch.nn.ConvTranspose1d(4, 1, 32, 16, 8)

    def forward(self, audio):
        return self.decode(self.encode(audio))

    def encode(self, audio):
        if self.fixes_length:
            audio = audio[..., : 16 * math.ceil(int(audio.shape[-1]) / 16)]
        return self.encoder(audio).unflatten(1, (2, 8)).argmax(2)

    def decode(self, codes):
        return self.decoder(self.table(codes).sum(1).mT)
"""


def test_python_codecs_are_traced_for_any_length(python_models, codec, export, tmp_path):
    (tmp_path / "mine.py").write_text(PYTHON_CODEC)
    model = 'type = "python"\nclass = "mine.py:Codec"\nkernels = true'
    (tmp_path / "mine.toml").write_text(f'format = 1\nextends = "encodec"\n[model.codec]\n{model}')
    graphs = export("mine.toml", "init.untrained=true")
    clip = newer_codecs.speechlike(0.3333, 8000)
    record(tmp_path / "in.wav", clip, 8000, subtype="FLOAT")
    codec("reconstruct", "init.untrained=true", recipe="mine.toml", input="in.wav", output="o.wav")
    (codes,) = graphs["encoder"](audio=clip[None, None])
    (audio,) = graphs["decoder"](codes=codes)
    assert_same_audio(audio[0, 0, : len(clip)], read_mono(tmp_path / "o.wav"))

    fixed = ["init.untrained=true", "model.codec.args.fixes_length=true", "format=onnx"]
    refused = codec("export", *fixed, recipe="mine.toml", output="fixed", status=2)
    assert "for any length and batch size" in refused.stderr
