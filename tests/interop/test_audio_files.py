"""Audio files as FFmpeg, editors and recorders write them."""

import io
import json
import os
import struct
import subprocess

import numpy as np
import pytest
import soundfile
from sounds import RATE, ffmpeg, record, skipped, sweep, tone


@pytest.fixture
def prepare(flowrun, tmp_path):
    """Converts raw/, or another input. Returns the audio by name, and what the command said."""
    (tmp_path / "raw").mkdir()

    def run(*arguments, source="raw", output="clean"):
        done = flowrun("prepare", f"input={source}", f"output={output}", *arguments, cwd=tmp_path)
        files = [*(tmp_path / output).glob("*.wav"), *(tmp_path / output).glob("*.flac")]
        return {file.stem: soundfile.read(file)[0] for file in files}, done.stderr

    return run


def lag_of(audio, original):
    return np.correlate(audio[23_000:49_000], original[24_000:48_000]).argmax() - 1000


def wav_file(layout, samples):
    chunks = b"".join(
        name + struct.pack("<I", len(part)) + part + bytes(len(part) % 2)
        for name, part in [(b"fmt ", layout), (b"data", samples)]
    )
    return b"RIFF" + struct.pack("<I", len(chunks) + 4) + b"WAVE" + chunks


def test_converted_files_keep_their_start_and_length(prepare, tmp_path):
    original = sweep(3.0123, 48_000)
    source, raw = record(tmp_path / "source.wav", original, 48_000), tmp_path / "raw"
    exact = {"opus.opus": "libopus", "vorbis.ogg": "libvorbis", "aac.m4a": "aac"}
    for name, codec in exact.items():
        ffmpeg("-i", source, "-c:a", codec, raw / name)
    # Matroska rounds its times to milliseconds, and the Ogg pages inherit that.
    ffmpeg("-i", source, "-ar", 44_100, "-c:a", "flac", tmp_path / "video.mkv")
    ffmpeg("-i", tmp_path / "video.mkv", "-c:a", "libopus", raw / "opus_of_video.opus")
    ffmpeg("-i", tmp_path / "video.mkv", "-c:a", "libvorbis", raw / "vorbis_of_video.ogg")
    ffmpeg("-i", source, "-c:a", "libopus", tmp_path / "video.webm")
    ffmpeg("-i", tmp_path / "video.webm", "-c", "copy", raw / "copied.opus")
    layout = struct.pack("<HHIIHHH", 0x674F, 1, 48_000, 4000, 1, 16, 8) + bytes(8)
    (raw / "wrapped.wav").write_bytes(wav_file(layout, (raw / "vorbis.ogg").read_bytes()))
    results, said = prepare("rate=48000")
    assert len(results) == 7
    assert said == ""
    for name, audio in results.items():
        slack = 0 if name in {"opus", "vorbis", "aac", "wrapped"} else 960
        assert abs(len(audio) - len(original)) <= slack, name
        assert abs(lag_of(audio, original)) <= 1, name


def test_split_and_joined_files_give_all_their_audio_at_any_place(prepare, tmp_path):
    raw = tmp_path / "raw"
    album = record(tmp_path / "album.flac", sweep(4, RATE))
    whole = soundfile.read(album)[0]
    ffmpeg("-i", album, "-c", "copy", "-f", "segment", "-segment_time", 1.5, raw / "piece%d.flac")
    (raw / "twice.flac").write_bytes(album.read_bytes() * 2)
    (raw / "mended.flac").write_bytes(b"".join(map(type(raw).read_bytes, sorted(raw.glob("p*")))))
    for suffix in ["opus", "ogg"]:
        ffmpeg("-i", album, tmp_path / f"one.{suffix}")
        (raw / f"two_{suffix}.{suffix}").write_bytes((tmp_path / f"one.{suffix}").read_bytes() * 2)
    results, _ = prepare()
    assert np.array_equal(np.concatenate([results[f"piece{i}"] for i in range(3)]), whole)
    assert np.array_equal(results["twice"], np.tile(whole, 2))
    assert np.array_equal(results["mended"], whole)
    for name in ["two_opus", "two_ogg"]:
        assert np.array_equal(results[name], np.tile(results[name][: len(whole)], 2))

    rows = [
        {"path": str(file), "offset": len(results[file.stem]) * 3 // 4 / RATE, "duration": 0.1}
        for file in raw.iterdir()
    ]
    (tmp_path / "parts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    parts, _ = prepare(source="parts.jsonl", output="parts")
    assert len(parts) == len(rows)
    for name, audio in results.items():
        (part,) = (part for key, part in parts.items() if key.startswith(name))
        assert np.abs(part - audio[len(audio) * 3 // 4 :][:1600]).max() < 1e-4, name


def test_flac_of_two_rates_is_named(prepare, tmp_path):
    parts = [record(tmp_path / f"{r}.flac", tone(500, 1, r), r).read_bytes() for r in [8000, RATE]]
    (tmp_path / "raw/joined.flac").write_bytes(b"".join(parts))
    record(tmp_path / "raw/good.wav", tone(500))
    assert list(prepare()[0]) == ["good"]
    assert "rate" in skipped(tmp_path / "clean")["joined.flac"]


def with_mask(channels, mask):
    """A WAV file whose channel n holds (n + 1) * 200 Hz."""
    pcm = bytes.fromhex("0100000000001000800000aa00389b71")
    sizes = (RATE, RATE * 2 * channels, 2 * channels, 16, 22, 16, mask)
    audio = np.stack([tone(200 * (n + 1), 1) for n in range(channels)], 1)
    layout = struct.pack("<HHIIHHHHI", 0xFFFE, channels, *sizes) + pcm
    return wav_file(layout, (audio * 32_768).astype("<i2").tobytes())


@pytest.mark.parametrize("by_way_of", [None, "wav", "flac"])
def test_channels_fold_by_their_declared_layout(prepare, tmp_path, by_way_of):
    half = 0.5**0.5
    left_shares = {
        "five": (0x37, [1, 0, half, half, 0]),
        "five_one": (0x3F, [1, 0, half, 0, half, 0]),
        "six": (0x137, [1, 0, half, half, 0, 0.5]),
        "tracks": (0, [1, 0, 1, 0, 1, 0]),
    }
    raw = tmp_path / "raw"
    for name, (mask, shares) in left_shares.items():
        (raw / f"{name}.wav").write_bytes(with_mask(len(shares), mask))
    for name in ["five_one.ogg", "five.flac", "six.flac", "six.wv", "five_one.caf"]:
        ffmpeg("-i", (raw / name).with_suffix(".wav"), raw / f"{name.replace('.', '-')}.{name}")
    if by_way_of:
        prepare(f"format={by_way_of}", output="kept")
        (tmp_path / "kept/skipped.csv").unlink(missing_ok=True)
    results, _ = prepare("channels=2", source="kept" if by_way_of else "raw")
    assert len(results) == 9
    for name, audio in results.items():
        wanted = np.array(left_shares[name.partition("-")[0]][1])
        found = np.abs(np.fft.rfft(audio[:, 0]))[200::200][: len(wanted)] / (0.15 * RATE)
        assert np.abs(found - wanted / wanted.sum()).max() < 0.02, name


def test_converting_does_not_clip(prepare, tmp_path):
    square = 0.98 * np.sign(tone(441, 1, 44_100))
    record(tmp_path / "raw/loud.wav", square, 44_100)
    record(tmp_path / "raw/quiet.wav", square / 2, 44_100)
    results, said = prepare("rate=16000")
    gain = np.abs(results["loud"]).max() / np.abs(results["quiet"]).max()
    assert np.abs(results["loud"] - gain * results["quiet"]).max() < 1e-3
    assert "loud" in said
    assert "quiet" not in said


def test_damaged_files_do_not_end_the_job(prepare, tmp_path):
    raw = tmp_path / "raw"
    source = record(raw / "good.wav", sweep(3, RATE))
    for name, kept in [("pack.wv", 0.66), ("video.webm", 0.01), ("phone.m4a", 0.5)]:
        ffmpeg("-i", source, raw / name)
        content = (raw / name).read_bytes()
        (raw / name).write_bytes(content[: int(len(content) * kept)])
    results, said = prepare()
    assert "good" in results
    assert all(name in said for name in ["pack.wv", "video.webm", "phone.m4a"])


def test_a_bad_second_file_is_named(run_nodes, tmp_path):
    record(tmp_path / "speech/a.wav", tone(300))
    (tmp_path / "hiss.wav").write_text("no recording")
    nodes = """
        files = { type = "files", path = "speech" }
        noise = { type = "load_audio", in = "choice(['hiss.wav'])" }
        data = { type = "batch", in = "noise", size = 1 }"""
    assert "hiss.wav" in run_nodes(nodes, status=2).stderr


@pytest.mark.parametrize("whole", [False, True])
def test_a_file_too_long_for_memory_is_scored_in_pieces_or_alone_left_out(bin_dir, tmp_path, whole):
    for name, seconds in [("a", 0.5), ("lecture", 1200), ("z", 0.5)]:
        record(tmp_path / f"raw/{name}.wav", tone(100, seconds, 2000), 2000)
    limited = ["prlimit", f"--data={1 << 30}", bin_dir / "flowrun", "encodec", "--preset", "tiny"]
    score = ["--flow", "score", "init.untrained=true", "input=raw", "output=out", "bandwidth=3"]
    score += ["piece_seconds=2000"] if whole else ["score.quality.pesq=false"]
    threads = ["--threads", "1", "--data-threads", "1", "--device", "cpu"]
    done = subprocess.run(
        [*limited, *score, *threads], cwd=tmp_path, capture_output=True, check=True
    )
    scores = io.StringIO((tmp_path / "out/scores.csv").read_text())
    names = {line.partition(",")[0] for line in scores}
    assert names == {"file", "a.wav", "z.wav"} | (set() if whole else {"lecture.wav"})
    assert (b"lecture.wav: memory ran out" in done.stderr) == whole


def test_a_file_that_ffmpeg_gives_up_on_with_255_is_only_a_bad_file(flowrun, tmp_path):
    for name in "abc":
        record(tmp_path / f"raw/{name}.wav", tone(300))
    asf = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
    (tmp_path / "raw/damaged.wma").write_bytes(asf + bytes(2048))
    (tmp_path / "ffmpeg").write_text("#!/bin/sh\necho Error opening input >&2\nexit 255\n")
    (tmp_path / "ffmpeg").chmod(0o755)
    search = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    flowrun("prepare", "input=raw", "output=clean", cwd=tmp_path, env=search)
    assert list(skipped(tmp_path / "clean")) == ["damaged.wma"]
