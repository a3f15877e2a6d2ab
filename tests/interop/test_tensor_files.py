"""Stored tensors as NumPy, PyTorch and other people's pipelines write them."""

import numpy as np
import soundfile
import torch
from ranks import metrics
from safetensors.torch import save_file
from sounds import record, skipped, tone

TINY = ["hifigan", "--preset", "tiny", "--threads", "1", "validate=false"]


def test_every_common_type_is_read(run_nodes, tmp_path):
    values = np.array([[0, 1, 1], [1, 0, 100]])
    folder = tmp_path / "in"
    folder.mkdir()
    wanted = {}
    for code in ["b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]:
        for name, order in [("little", "<"), ("big", ">")]:
            wanted[name + code] = values.astype(order + code, order="F" if name == "big" else "C")
            np.save(folder / f"{name}{code}.npy", wanted[name + code])
    others = {"empty": torch.zeros(0, 4), "tiny": torch.zeros(2, dtype=torch.float8_e5m2)}
    for name in ["bool", "int8", "uint16", "uint32", "uint64", "bfloat16", "float16", "float64"]:
        tensor = torch.from_numpy(values).to(getattr(torch, name))
        save_file(
            {"x": tensor, **others}, folder / f"{name}.safetensors", {"text": "word " * 20_000}
        )
        wanted[name] = tensor.double().numpy()
    np.save(folder / "huge.npy", np.array([2**63], "u8"))
    np.save(folder / "words.npy", np.array(["one"]))
    run_nodes("""
        files = { type = "files", path = "in", extensions = "all", max_bad_share = 1 }
        load = { type = "load_tensor", in = "files", name = "x" }
        write = { type = "write_tensors", folder = "out", in = { x = "load", name = "files.name" } }
        data = { type = "batch", in = "0", size = 1 }""")
    assert skipped(tmp_path / "out").keys() == {"huge.npy", "words.npy"}
    for name, array in wanted.items():
        assert np.array_equal(np.load(tmp_path / f"out/{name}.npy"), array), name


def test_a_vocoder_takes_features_in_any_layout_but_not_of_another_length(flowrun, tmp_path):
    layouts = {
        "plain": lambda mel: mel,
        "turned": lambda mel: mel.T,
        "batched": lambda mel: mel.T[None],
    }
    # One is square, and so fits both ways.
    for name, (frames, stored) in {"a": (30, 30), "b": (16, 16), "odd": (30, 20)}.items():
        record(tmp_path / f"speech/{name}.wav", tone(300, frames / 100))
        mel = np.random.default_rng(stored).normal(-4, 2, (stored, 16)).astype("f4")
        for layout, arrange in layouts.items():
            (tmp_path / layout).mkdir(exist_ok=True)
            np.save(tmp_path / f"{layout}/{name}.npy", arrange(mel))
    for layout in layouts:
        data = ["data=speech", "valid_data=speech", f"features_from={layout}", "batch=3"]
        flowrun(*TINY, *data, "steps=1", "--out", f"runs/{layout}", cwd=tmp_path)
        assert list(skipped(tmp_path / "runs" / layout)) == ["odd.wav"]
        assert metrics(tmp_path / "runs" / layout) == metrics(tmp_path / "runs/plain")


def test_a_vocoder_with_another_hop_trains_and_writes_one_file(flowrun, tmp_path):
    flowrun(
        *TINY, "hop=240", "model.vocoder.ratios=[8,5,3,2]", "steps=1", "--out", tmp_path / "run"
    )
    record(tmp_path / "speech.wav", tone(300, 0.3))
    use = ["hifigan", "--flow", "reconstruct", "init=run", "input=speech.wav", "output=copy.wav"]
    flowrun(*use, cwd=tmp_path)
    assert soundfile.info(tmp_path / "copy.wav").frames == 4800
