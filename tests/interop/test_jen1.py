"""The JEN-1 recipe as people run it, and its T5 against transformers."""

import json
import os
import pty
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
import torch
from ranks import assert_same_bits, metrics, tensors
from safetensors.numpy import load_file, save_file

TINY = ["jen1", "--preset", "tiny", "--device", "cpu", "--threads", 1]
CAPTIONS = [
    "Slow piano, with rain.",
    "  ünïcödé  — ドラム 🎵\tand   spaces ",
    "808",
    " ".join(["a very long caption"] * 60),
]
T5_GRAPH = """
format = 1
params = { t5 = { type = "path" }, data = { type = "path" }, output = { type = "path" } }
model.text = { type = "t5_encoder", weights = "${t5}" }
[flow.read]
[read]
files = { type = "files", path = "${data}", shuffle = false }
words = { type = "tokenize", in = "files.prompt", vocabulary = "${t5}", length = 160 }
[read.data]
type = "batch"
size = 4
in = { ids = "words.ids", mask = "words.mask", name = "files.name" }
[read.states]
type = "forward"
model = "text"
in = { ids = "data.ids", mask = "data.mask" }
[read.write]
type = "write_tensors"
in = { ids = "data.ids", mask = "data.mask", states = "states", name = "data.name" }
folder = "${output}"
format = "safetensors"
"""


@pytest.fixture(scope="module")
def run(flowrun, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jen1") / "run"
    flowrun(*TINY, "--out", folder)
    return folder


def test_t5_agrees_with_transformers(flowrun, tmp_path):
    from transformers import AutoTokenizer, T5EncoderModel

    name = "google/flan-t5-small"
    try:
        tokenizer, model = AutoTokenizer.from_pretrained(name), T5EncoderModel.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"cannot fetch {name}: {error}")
    rows = [{"path": f"{number}.wav", "prompt": text} for number, text in enumerate(CAPTIONS)]
    for row in rows:
        (tmp_path / row["path"]).touch()
    (tmp_path / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "t5.toml").write_text(T5_GRAPH)
    flowrun("t5.toml", f"t5=hf:{name}", "data=list.jsonl", "output=out", cwd=tmp_path)
    tokens = tokenizer(
        CAPTIONS, padding="max_length", truncation=True, max_length=160, return_tensors="pt"
    )
    with torch.no_grad():
        states = model(**tokens).last_hidden_state.numpy()
    for number in range(len(CAPTIONS)):
        ours = load_file(tmp_path / f"out/{number}.safetensors")
        assert ours["ids"].tolist() == tokens.input_ids[number].tolist()
        assert ours["mask"].tolist() == tokens.attention_mask[number].tolist()
        assert np.abs(ours["states"] - states[number]).max() < 1e-4


def test_serial_and_resumed_runs_give_the_same_bits(flowrun, run, tmp_path):
    flowrun(*TINY, "--serial", "--out", tmp_path / "serial")
    assert_same_bits(tmp_path / "serial", run)
    first = flowrun(*TINY, "--stop-at", 5, "--out", tmp_path / "resumed")
    assert tensors(tmp_path / "resumed")["optimizer.main", "pending_steps"] == 1
    second = flowrun(*TINY, "--data-threads", 3, "--out", tmp_path / "resumed")
    assert "trains it first" in first.stdout
    assert "trains it first" not in second.stdout
    assert second.stderr == ""
    assert_same_bits(tmp_path / "resumed", run)


def test_the_three_best_checkpoints_stay_across_a_resume(flowrun, run, tmp_path):
    scored = [f"codec={run}", "validate=false", "save_every=100", "train.save.keep=1"]
    scored.append("train.save.in.lowest=at([9, 7, 8, 5, 6, 4, 3, 6, 7, 8, 9, 9], step)")
    flowrun(*TINY, *scored, "--stop-at", 6, "--out", tmp_path)
    flowrun(*TINY, *scored, "--out", tmp_path)
    kept = sorted(int(path.name[5:]) for path in tmp_path.glob("checkpoints/step-*"))
    assert kept == [4, 6, 7, 12]
    assert (tmp_path / "checkpoints/best").readlink().name == "step-00000007"


def test_a_moved_run_generates_as_it_was_trained(flowrun, run, tmp_path):
    trained = [f"codec={run}", "schedule=continuous", "validate=false", "steps=2"]
    flowrun(*TINY, *trained, "--out", tmp_path / "run")
    shutil.copytree(tmp_path / "run/checkpoints/latest", tmp_path / "moved")

    def generate(name, *arguments):
        common = ["--flow", "generate", "seconds=0.5", "sample_steps=3", f"output={name}"]
        flowrun("jen1", *common, *arguments, cwd=tmp_path)
        return soundfile.read(tmp_path / name)

    audio, rate = generate("a.wav", "init=moved", "prompt=deep bass")
    assert (len(audio), rate) == (12_000, 24_000)
    told = ["init=moved", "schedule=continuous", "objective=v", "standardize=true"]
    assert np.array_equal(generate("b.wav", *told, "prompt=deep bass")[0], audio)
    assert not np.array_equal(generate("c.wav", "init=moved", "prompt=it's ${x}")[0], audio)


def test_inpaint_and_continue_write_recordings(flowrun, run, tmp_path):
    soundfile.write(tmp_path / "in.wav", np.sin(np.arange(8000) / 9)[:, None] * [0.3, 0.2], 16_000)

    def use(flow, *arguments, status=0):
        common = [f"init={run}", "prompt=bells", "input=in.wav", "sample_steps=2", "--flow", flow]
        return flowrun("jen1", *common, *arguments, cwd=tmp_path, status=status).stderr

    use("inpaint", "start=0.1", "end=0.3", "output=filled.wav")
    use(
        "continue",
        "seconds=0.8",
        "output=longer",
        "sampler=ddpm",
        "timesteps=21",
        "--accept-changes",
    )
    assert soundfile.info(tmp_path / "filled.wav").duration == 0.5
    assert soundfile.info(tmp_path / "longer/in.wav").duration == 0.8
    assert "within the recording" in use("inpaint", "start=2", "end=3", "output=x.wav", status=2)
    assert "whole result" in use("continue", "seconds=0.4", "output=x.wav", status=2)
    assert "overwrite the input" in use("continue", "output=in.wav", status=2)


def rms(audio):
    return np.sqrt(np.mean(audio**2))


def test_only_the_span_of_a_recording_changes_and_it_fits_in(flowrun, run, tmp_path):
    rate = 11_025
    tone = np.sin(np.arange(rate // 2) / 9)[:, None] * [0.03, 0.02]
    first, end = round(0.2 * rate), round(0.4 * rate)
    loud = tone.copy()
    loud[first:end] = 0.9
    for name, audio in [("tone", tone), ("loud", loud)]:
        soundfile.write(tmp_path / f"{name}.wav", audio, rate, "PCM_24")
    before = soundfile.read(tmp_path / "tone.wav")[0]

    def use(flow, name, *arguments):
        common = [f"init={run}", "prompt=bells", "sample_steps=2", "--flow", flow, *arguments]
        flowrun("jen1", *common, f"input={name}.wav", f"output={flow}-{name}.wav", cwd=tmp_path)
        audio, its_rate = soundfile.read(tmp_path / f"{flow}-{name}.wav")
        assert its_rate == rate
        return audio

    filled = use("inpaint", "tone", "start=0.2", "end=0.4")
    assert np.array_equal(filled[:first], before[:first])
    assert np.array_equal(filled[end:], before[end:])
    assert np.array_equal(use("inpaint", "loud", "start=0.2", "end=0.4"), filled)
    longer = use("continue", "tone", "seconds=0.8")
    assert longer.shape == (8820, 2)
    assert np.array_equal(longer[: len(before)], before)
    for new in [filled[first:end], longer[len(before) :]]:
        assert rms(new) == pytest.approx(rms(before), rel=0.1)
        assert np.allclose(new[200:-200, 0], new[200:-200, 1]), "the codec has one channel"
    for audio, seam in [(filled, first), (filled, end), (longer, len(before))]:
        assert np.abs(audio[seam] - audio[seam - 1]).max() < 1e-4


def test_music_is_as_long_as_asked_and_no_prompt_is_cut(flowrun, run, tmp_path):
    common = ["jen1", "--flow", "generate", f"init={run}", "sample_steps=2", "seconds=0.5003"]
    segments = ["model.codec.segment=0.1", "model.codec.overlap=0.2", "--accept-changes"]
    flowrun(*common, *segments, "prompt=one two three four five", "output=a.wav", cwd=tmp_path)
    assert soundfile.info(tmp_path / "a.wav").frames == 12_007
    too_long = ["prompt=one two three four five six", "output=b.wav"]
    assert "at most 5" in flowrun(*common, *too_long, cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "b.wav").exists()


def test_a_terminal_shows_the_samplers_progress(bin_dir, run, tmp_path):
    command = [bin_dir / "flowrun", "jen1", "--flow", "generate", f"init={run}", "prompt=a"]
    command += ["seconds=0.1", "sample_steps=7", "count=2", "output=clips"]
    ours, theirs = pty.openpty()
    subprocess.run(
        command, cwd=tmp_path, stdout=theirs, env={**os.environ, "TERM": "xterm"}, check=True
    )
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"[################] music/music/sample 7/7" in shown
    assert sorted(clip.name for clip in (tmp_path / "clips").iterdir()) == ["0000.wav", "0001.wav"]


def test_stored_latents_train_as_the_audio_does(flowrun, run, tmp_path):
    data = tmp_path / "music"
    data.mkdir()
    for number in range(6):
        soundfile.write(
            data / f"tone_{'abcdef'[number]}.wav", np.sin(np.arange(4800) / (2 + number)), 24_000
        )
    common = [*TINY, f"codec={run}", "captions=names", "steps=2", "shift=false", "validate=false"]
    flowrun(*common, f"data={data}", "--flow", "store", f"output={tmp_path / 'store'}")
    for name, source in [("audio", data), ("stored", tmp_path / "store")]:
        chosen = [
            f"data={source}",
            f"valid_data={source}",
            f"stored={str(name == 'stored').lower()}",
        ]
        flowrun(*common, *chosen, "train.data.shuffle=false", "--out", tmp_path / name)
    assert metrics(tmp_path / "stored") == pytest.approx(metrics(tmp_path / "audio"), rel=1e-4)


def test_weights_of_another_size_load_in_part(flowrun, run, tmp_path):
    unet = load_file(run / "checkpoints/latest/unet.safetensors")
    save_file(
        {f"_orig_mod.{name}": value for name, value in unet.items()}, tmp_path / "unet.safetensors"
    )
    wider = [f"codec={run}", "model.unet.multipliers=[1, 2, 4]", "steps=0", "validate=false"]
    wider += [f"init={tmp_path / 'unet.safetensors'}", "--out", tmp_path / "wider"]
    assert "misshapen" in flowrun(*TINY, *wider, status=2).stderr
    assert "misshapen" in flowrun(*TINY, *wider, "init.partial=true").stderr
    loaded = tensors(tmp_path / "wider")
    fitting = [name for name in unet if unet[name].shape == loaded["unet", name].shape]
    assert 0 < len(fitting) < len(unet)
    assert all(np.array_equal(unet[name], loaded["unet", name]) for name in fitting)


def test_numbers_join_the_caption_as_tokens(flowrun, run, tmp_path):
    flowrun("timed_music", *TINY[1:], f"codec={run}", "steps=2", "--out", tmp_path / "run")
    trained = tensors(tmp_path / "run")
    for name in ["seconds_start.int_embedder.weight", "seconds_total.embedder.embedding.1.weight"]:
        assert trained["optimizer.main", f"{name}.exp_avg"].any()
    generate = ["--flow", "generate", "init=run", "prompt=a", "seconds=0.1", "sample_steps=2"]
    flowrun("timed_music", *generate, "output=a.wav", cwd=tmp_path)
    assert soundfile.info(tmp_path / "a.wav").duration == 0.1
