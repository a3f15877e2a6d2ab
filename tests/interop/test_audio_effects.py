"""Audio effects and losses, judged by SciPy, pyloudnorm, PyTorch and torchmetrics."""

import numpy as np
import pyloudnorm
import pytest
import torch
from safetensors.numpy import load_file
from scipy import signal
from sounds import RATE, record
from torchmetrics.functional.audio import scale_invariant_signal_noise_ratio

LENGTHS = {"a": 32_000, "b": 20_800}
GRAPH = """
format = 1
[flow.look]
[look]
files = { type = "files", path = "clips", shuffle = false }
load  = { type = "load_audio", in = "files" }
noise = { type = "draw_audio", path = "noise", crop = "start" }
room  = { type = "draw_audio", path = "room.wav" }
alone = { type = "loudness", in = "load", lufs = [-20] }
data  = { type = "batch", in = { x = "load", noise = "noise", room = "room", alone = "alone", name = "files.name" }, size = 2 }

mixed   = { type = "mix_at_snr", in = { audio = "data.x", noise = "data.noise" }, snr_db = [7] }
roomy   = { type = "convolve", in = { audio = "data.x", room = "data.room" } }
low     = { type = "lowpass", in = "data.x", hz = [2000] }
band    = { type = "band_limit", in = "data.x" }
clipped = { type = "clipping", in = "data.x", db = [-6] }
loud    = { type = "loudness", in = "data.x", lufs = [-20] }
peak    = { type = "peak_level", in = "data.x", db = [-3] }
bins    = { type = "complex_stft", in = "data.x", n_fft = 400, hop = 96 }
halved  = { type = "inverse_stft", in = { spectrum = "bins / 2", like = "data.x" }, n_fft = 400, hop = 96 }
turned  = { type = "inverse_stft", in = { spectrum = "bins.real", imag = "-bins.imag", like = "data.x" }, n_fft = 400, hop = 96 }

guess    = { type = "watch", in = "mixed" }
si_snr   = { type = "si_snr_loss", in = { real = "data.x", fake = "guess" } }
stft     = { type = "stft_loss", in = { real = "data.x", fake = "guess" } }
d_si_snr = { type = "gradient", in = { of = "si_snr", wrt = "guess" } }
d_stft   = { type = "gradient", in = { of = "stft", wrt = "guess" } }

[look.write]
type   = "write_tensors"
folder = "out"
format = "safetensors"
[look.write.in]
name = "data.name"
alone = "data.alone"
real = "bins.real"
imag = "bins.imag"
lufs = "loud.measured"
losses = "stack([si_snr, stft], 0) + zeros([2, 1])"
"""  # noqa: E501
WRITTEN = "mixed roomy low band clipped loud peak halved turned d_si_snr d_stft"


@pytest.fixture(scope="module")
def given():
    random = np.random.default_rng(0)
    sounds = {}
    for name, length in LENGTHS.items():
        swell = np.sin(np.linspace(0, 7, length)) ** 6  # Its quiet parts fall below the gate.
        sounds[name] = 0.2 * random.normal(size=(2, length)) * (swell + 1e-3)
    sounds["noise"] = random.normal(0, 0.05, (1, 9000))
    sounds["room"] = random.normal(0, 0.1, (1, 3000)) * np.exp(-np.arange(3000) / 500)
    sounds["room"][0, 40] = 0.9
    return {name: each.astype(np.float32) for name, each in sounds.items()}


@pytest.fixture(scope="module", params=["cpu", "standin"])
def results(request, flowrun, given, tmp_path_factory):
    folder = tmp_path_factory.mktemp("effects")
    for name, path in [("a", "clips/a"), ("b", "clips/b"), ("noise", "noise/n"), ("room", "room")]:
        record(folder / f"{path}.wav", given[name].T, subtype="FLOAT")
    wires = "".join(f'{name} = "{name}"\n' for name in WRITTEN.split())
    (folder / "graph.toml").write_text(GRAPH + wires)
    flowrun("graph.toml", "--device", request.param, cwd=folder)
    return {name: load_file(folder / f"out/{name}.safetensors") for name in LENGTHS}


@pytest.fixture(params=LENGTHS)
def item(request, given, results):
    """The second is padded in its batch."""
    return given[request.param], results[request.param]


def assert_close(ours, theirs, tolerance=1e-5):
    np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max(), rtol=0)


def test_a_mixture_has_its_ratio_of_repeated_noise(item, given):
    x, result = item
    noise = np.resize(given["noise"], x.shape[1])
    assert_close(result["mixed"], x + noise * np.sqrt(np.mean(x**2) / np.mean(noise**2) / 10**0.7))


def test_a_room_delays_nothing(item, given):
    x, result = item
    heard = signal.fftconvolve(x, given["room"] / np.linalg.norm(given["room"]))
    assert_close(result["roomy"], heard[:, 40 : 40 + x.shape[1]])


def test_the_filters_are_kaisers(item):
    def low_passed(hz):
        taps, beta = signal.kaiserord(80, 0.2 * hz / (RATE / 2))
        window = signal.firwin(taps | 1, hz, window=("kaiser", beta), fs=RATE)
        return signal.fftconvolve(x, window[None], "same")

    x, result = item
    assert_close(result["low"], low_passed(2000))
    assert_close(result["band"], low_passed(3400) - low_passed(300))


def test_levels_and_clipping(item):
    x, result = item
    meter, peak = pyloudnorm.Meter(RATE, filter_class="DeMan"), np.abs(x).max()
    assert result["lufs"] == pytest.approx(meter.integrated_loudness(x.T), abs=0.01)
    assert meter.integrated_loudness(result["loud"].T) == pytest.approx(-20, abs=0.01)
    assert_close(result["alone"], result["loud"])
    assert_close(result["peak"], pyloudnorm.normalize.peak(x, -3))
    assert_close(result["clipped"], x.clip(-peak * 10**-0.3, peak * 10**-0.3))


def spectrum(x, n_fft, hop):
    return torch.stft(
        x, n_fft, hop, window=torch.hann_window(n_fft, dtype=x.dtype), return_complex=True
    )


def test_the_complex_stft_and_its_inverse_are_pytorchs(item):
    x, result = item
    bins = spectrum(torch.from_numpy(x), 400, 96)
    assert_close(result["real"] + 1j * result["imag"], bins.numpy())
    assert_close(result["halved"], x / 2)
    turned = torch.istft(
        bins.conj().resolve_conj(), 400, 96, window=torch.hann_window(400), length=x.shape[1]
    )
    assert_close(result["turned"], turned.numpy())


def stft_distance(fake, real):
    total = 0
    for size in (512, 1024, 2048):
        ours, theirs = (
            spectrum(x, size, size // 4).abs().clamp_min(1e-7**0.5) for x in (fake, real)
        )
        total += (ours - theirs).norm() / theirs.norm() + (ours.log() - theirs.log()).abs().mean()
    return total / 3


def test_the_losses_and_their_gradients(given, results):
    judges = {
        "d_si_snr": lambda *pair: -scale_invariant_signal_noise_ratio(*pair).mean(),
        "d_stft": stft_distance,
    }
    for index, (key, judge) in enumerate(judges.items()):
        fakes = {
            name: torch.tensor(results[name]["mixed"]).double().requires_grad_() for name in LENGTHS
        }
        loss = (
            sum(judge(fake, torch.tensor(given[name]).double()) for name, fake in fakes.items()) / 2
        )
        loss.backward()
        assert results["a"]["losses"][index] == pytest.approx(loss.item(), rel=1e-4)
        for name, fake in fakes.items():
            assert_close(results[name][key][:, : LENGTHS[name]], fake.grad.numpy(), 1e-3)


def test_an_argument_of_a_define_draws_once(run_nodes):
    printed = run_nodes("""
        same  = { type = "require", in = "gap(random()) == 0 and twice(normal([1])) == 0", message = "drawn twice" }
        fresh = { type = "require", in = "draw != draw", message = "drawn once" }
        log   = { type = "log", in.apart = "apart(random())" }
        [define]
        "gap(x)"   = "x - x"
        "twice(x)" = "sum(gap(x) + gap(2 * x) + x - x)"
        "apart(x)" = "x != random()"
        draw       = "max(1, 2) * random()"
    """).stdout  # noqa: E501
    assert "apart 1" in printed
