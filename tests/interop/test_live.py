"""Pipes, and pieces of one hop."""

import io
import os
import select
import signal
import subprocess

import numpy as np
import pytest
import soundfile
from newer_codecs import speechlike
from sounds import assert_same_audio, read_mono, record

RECIPES = {"small": "encodec", "segments": "encodec", "mimi": "mimi", "dac": "dac"}


@pytest.fixture
def command(bin_dir, saved_model):
    def words(shape, flow, *more):
        start = [bin_dir / "flowrun", RECIPES[shape], "--flow", flow, "--overwrite"]
        return [*start, f"init={saved_model(shape)[1]}", "--threads", "1", *more]

    return words


@pytest.fixture
def piped(command, tmp_path):
    def run(data, *arguments, status=0):
        done = subprocess.run(
            command(*arguments), input=data, cwd=tmp_path, capture_output=True, check=False
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def as_stream(audio, rate):
    """16-bit WAV that does not tell its length."""
    file = io.BytesIO()
    soundfile.write(file, audio, rate, format="WAV")
    data = file.getvalue()
    return data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:]


def read_exactly(stream, count):
    data = b""
    while len(data) < count:
        assert select.select([stream], [], [], 60)[0], "flowrun waits for more input"
        data += (more := os.read(stream.fileno(), count - len(data)))
        assert more
    return data


@pytest.mark.parametrize("shape", RECIPES)
@pytest.mark.parametrize("seconds", [0.4, 0.4321])
def test_a_pipe_gives_what_the_file_gives(piped, saved_model, tmp_path, shape, seconds):
    rate = saved_model(shape)[0].config.sampling_rate
    audio = speechlike(seconds, rate)
    record(tmp_path / "in.wav", audio, rate)
    piped(None, shape, "encode", "input=in.wav", "output=whole.ecdc")
    piped(None, shape, "decode", "input=whole.ecdc", "output=whole.wav")
    expected = read_mono(tmp_path / "whole.wav")

    live = ["input=-", "piece_seconds=0.0001"]
    piped(as_stream(audio, rate), shape, "encode", *live, "output=piped.ecdc")
    assert (tmp_path / "piped.ecdc").read_bytes() == (tmp_path / "whole.ecdc").read_bytes()
    codes = piped(as_stream(audio, rate), shape, "encode", *live, "output=-")
    assert b"Latency of codec_ema.encode" in codes.stderr
    decoded = piped(codes.stdout, shape, "decode", *live, "output=-").stdout
    assert_same_audio(read_mono(io.BytesIO(decoded)), expected)
    (tmp_path / "saved.ecdc").write_bytes(codes.stdout)
    piped(None, shape, "decode", "input=saved.ecdc", "output=saved.wav", "piece_seconds=0.1")
    assert_same_audio(read_mono(tmp_path / "saved.wav"), expected)

    cut = piped(codes.stdout[:-12], shape, "decode", *live, "output=cut.wav", status=2)
    assert b"truncated" in cut.stderr
    assert not (tmp_path / "cut.wav").exists()


def test_a_resampled_pipe_gives_the_files_audio(piped, tmp_path):
    audio = np.stack([speechlike(2.3, 44_100, seed) for seed in (0, 1)], 1)
    record(tmp_path / "in.wav", audio, 44_100)
    whole = piped(None, "small", "reconstruct", "input=in.wav", "output=-").stdout
    live = ["input=-", "output=out.wav", "piece_seconds=0.04"]
    said = piped(as_stream(audio, 44_100), "small", "reconstruct", *live).stderr
    assert b"adds a second to the latency" in said
    assert_same_audio(read_mono(tmp_path / "out.wav"), read_mono(io.BytesIO(whole)))


def test_each_hop_is_answered_before_the_next_comes(command, tmp_path):
    hop, data = 160, as_stream(speechlike(0.1, 24_000), 24_000)
    words = command("mimi", "reconstruct", "input=-", "output=-", "piece_seconds=0.0066")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(words, cwd=tmp_path, bufsize=0, **pipes) as process:
        process.stdin.write(data[:44])
        for start in range(44, len(data), 2 * hop):
            process.stdin.write(data[start : start + 2 * hop])
            read_exactly(process.stdout, 4 * hop + (44 if start == 44 else 0))
        rest, said = process.communicate()
    assert (process.returncode, rest) == (0, b"")
    assert b"encode: 6.7 ms, from pieces of 6.7 ms and 0.0 ms of look-ahead" in said


def test_an_interrupt_keeps_what_has_come(command, tmp_path):
    words = command("mimi", "encode", "input=-", "output=kept.npy", "piece_seconds=0.1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, cwd=tmp_path, bufsize=0, **pipes) as process:
        process.stdin.write(as_stream(speechlike(0.1, 24_000), 24_000))
        assert any(line.startswith(b"Latency") for line in process.stdout)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert np.load(tmp_path / "kept.npy").shape == (4, 15)


@pytest.mark.parametrize(
    ("flow", "data", "cause"),
    [
        ("encode", b"", b"it is empty, or no WAV stream"),
        ("encode", as_stream(np.zeros(0), 24_000), b"it holds no audio"),
        ("decode", b"\x93NUMPY" + bytes(100), b"does not start with ECDC"),
    ],
)
def test_a_pipe_of_something_else_is_refused(piped, flow, data, cause):
    refused = piped(data, "small", flow, "input=-", "output=-", status=2)
    assert cause in refused.stderr
    assert refused.stdout == b""
