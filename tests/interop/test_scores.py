"""The score flow, beside independent implementations of each metric."""

import csv
import sys

import librosa
import numpy as np
import pesq
import pystoi
import pytest
import soundfile
import torch
from codecs_for_tests import code, signal
from newer_codecs import speechlike
from sounds import record, skipped
from torchmetrics.functional.audio import scale_invariant_signal_noise_ratio


def mel_distance(real, fake, rate):
    def log_mel(audio, window):
        padded = np.pad(audio, 3 * window // 8, "reflect")
        power = librosa.feature.melspectrogram(
            y=padded, sr=rate, n_fft=window, hop_length=window // 4, n_mels=64, center=False
        )
        return np.log10(np.maximum(power, 1e-5))

    windows = (256, 512, 1024, 2048)
    return np.mean([np.abs(log_mel(real, each) - log_mel(fake, each)).mean() for each in windows])


def stft_distance(real, fake):
    distances = []
    for window in (512, 1024, 2048):
        target, estimate = (
            np.maximum(np.abs(librosa.stft(audio, n_fft=window, pad_mode="reflect")), 1e-7**0.5)
            for audio in (real, fake)
        )
        convergence = np.linalg.norm(target - estimate) / np.linalg.norm(target)
        distances.append(convergence + np.abs(np.log(target / estimate)).mean())
    return np.mean(distances)


def spread(codes, size):
    shares = np.stack([np.bincount(row, minlength=size) / len(row) for row in codes])
    entropy = -(shares * np.log(np.maximum(shares, 1e-30))).sum(1)
    return pytest.approx([(shares > 0).mean(), np.exp(entropy).mean()], rel=1e-4)


def read_table(file):
    return list(csv.DictReader(file.read_text().splitlines()))


# At another rate than STOI's own 10 kHz, the two resample with different filters.
@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize(("rate", "stoi_tolerance"), [(10_000, 1e-5), (24_000, 2e-3)])
def test_each_metric_agrees_with_another_implementation(codec, tmp_path, rate, stoi_tolerance):
    random = np.random.default_rng(0)
    time = np.arange(33 * rate + 17) / rate
    syllables = np.maximum(np.sin(2 * np.pi * 3 * time), 0) ** 2
    real = (0.1 * syllables * random.normal(size=len(time))).astype(np.float32)
    fake = (0.7 * real + 0.02 * random.normal(size=len(time)) + 0.001).astype(np.float32)
    for file, audio in (("real/a.wav", real), ("fake/a.wav", fake)):
        (tmp_path / file).parent.mkdir()
        soundfile.write(tmp_path / file, audio, rate, "FLOAT")
    codec("score", "score.quality.pesq=false", input="real", against="fake", output=".", rate=rate)
    (row,) = read_table(tmp_path / "scores.csv")

    si_snr = scale_invariant_signal_noise_ratio(torch.from_numpy(fake), torch.from_numpy(real))
    assert float(row["si_snr"]) == pytest.approx(si_snr.item(), abs=1e-3)
    assert float(row["mel_distance"]) == pytest.approx(mel_distance(real, fake, rate), rel=1e-4)
    assert float(row["stft_distance"]) == pytest.approx(stft_distance(real, fake), rel=1e-4)
    assert float(row["stoi"]) == pytest.approx(pystoi.stoi(real, fake, rate), abs=stoi_tolerance)
    assert 0.5 < float(row["stoi"]) < 0.99
    extended = pystoi.stoi(real, fake, rate, extended=True)
    assert float(row["estoi"]) == pytest.approx(extended, abs=stoi_tolerance)


def test_pesq_is_that_of_its_package_where_that_is_installed(codec, tmp_path):
    real = speechlike(3, 16_000)
    fake = real + 0.02 * np.random.default_rng(1).standard_normal(len(real), np.float32)
    pairs = {"a": (real, fake), "silent": (0 * real, fake), "longer": (real, np.tile(fake, 2))}
    for name, (original, coded) in (pairs | {"alone": (real, None)}).items():
        record(tmp_path / f"real/{name}.wav", original, subtype="FLOAT")
        if coded is not None:
            record(tmp_path / f"fake/{name}.aiff", np.pad(coded, (0, 100)), subtype="FLOAT")
    params = {"input": "real", "against": "fake", "output": "scores", "rate": 16_000}
    codec("score", env={"FLOWRUN_PYTHON": sys.executable}, **params)
    first, silent = read_table(tmp_path / "scores/scores.csv")
    assert float(first["pesq"]) == pytest.approx(pesq.pesq(16_000, real, fake, "wb"), rel=1e-5)
    assert silent["pesq"] == ""
    assert sorted(skipped(tmp_path / "scores")) == ["alone.wav", "longer.wav"]

    said = codec("score", env={"FLOWRUN_PYTHON": "no-such-python"}, **params).stdout
    assert said.count("pip install pesq") == 1
    assert read_table(tmp_path / "scores/scores.csv")[0] == first | {"pesq": ""}


def test_pieces_change_no_score(codec, saved_model, tmp_path):
    record(tmp_path / "in.wav", speechlike(2.5, 24_000), 24_000)
    rows = []
    for seconds in (10, 0.3):
        params = {"init": saved_model("mimi")[1], "input": "in.wav", "output": "scores"}
        codec("score", recipe="mimi", piece_seconds=seconds, bandwidth=1.8, **params)
        (row,) = read_table(tmp_path / "scores/scores.csv")
        rows.append({name: float(it) for name, it in row.items() if it and name != "file"})
    assert rows[1] == pytest.approx(rows[0], rel=1e-4)


def test_a_folder_is_scored_at_each_bandwidth(codec, saved_model, tmp_path):
    model, folder = saved_model("small")
    (tmp_path / "in").mkdir()
    clips = {"=a,b.wav": signal(model, 1.5), "short.wav": signal(model, 0.1, seed=1)}
    for name, audio in clips.items():
        soundfile.write(tmp_path / "in" / name, audio.T, 8000, "FLOAT")
    printed = codec("score", init=folder, input="in", output="scores").stdout
    rows = read_table(tmp_path / "scores/scores.csv")
    summary = read_table(tmp_path / "scores/summary.csv")
    assert [(row["file"], row["bandwidth"]) for row in rows] == [
        (name, bandwidth) for name in ("'=a,b.wav", "short.wav") for bandwidth in "124"
    ]
    assert [row["bandwidth"] for row in summary] == list("124")
    assert all(row["mel_distance"] in printed for row in summary)

    long, short, total = rows[1], rows[4], summary[1]
    codec("encode", init=folder, input="in/=a,b.wav", output="a.ecdc", bandwidth=2)
    real_kbps = 8 * (tmp_path / "a.ecdc").stat().st_size / 1.5 / 1000
    assert float(long["kbps"]) == pytest.approx(real_kbps, rel=1e-5)
    assert (short["stoi"], total["stoi"]) == ("", long["stoi"])
    mean = (float(long["si_snr"]) + float(short["si_snr"])) / 2
    assert float(total["si_snr"]) == pytest.approx(mean, rel=1e-4)
    codes = [code(model, audio, 2.0)[0] for audio in clips.values()]
    for row, its_codes in ((long, codes[0]), (total, np.concatenate(codes, 1))):
        assert [float(row["codebook_usage"]), float(row["perplexity"])] == spread(its_codes, 32)

    codec("score", init=folder, input="in", bandwidth=2)
    assert read_table(tmp_path / "runs/encodec.score/summary.csv") == [total]
