"""The benchmark's PyTorch peers compute what the reference vectors hold, as flowrun does."""

import importlib

import pytest
import torch
from safetensors.torch import load_file, save_file

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm")


@pytest.fixture
def peer(source_dir, monkeypatch):
    monkeypatch.syspath_prepend(source_dir / "tools/bench/peers")
    return importlib.import_module


@pytest.fixture
def vectors(source_dir):
    return lambda name: load_file(source_dir / f"tests/data/{name}.safetensors")


def loaded(model, tensors, prefix=""):
    model.load_state_dict({name: tensors[prefix + name] for name in model.state_dict()})
    return model.eval()


def assert_matches(ours, expected):
    torch.testing.assert_close(ours, expected, rtol=0, atol=1e-4 * expected.abs().max().item())


def test_hifigan(peer, vectors):
    data = vectors("asgan/vocoder")
    vocoder = loaded(peer("hifigan").Vocoder(6, 16), data, "v.")
    assert_matches(vocoder(data["in.features"]), data["out.wav"])


@pytest.mark.parametrize(
    ("name", "model", "widths"),
    [("PeriodCritic", "multi_period", [8] * 5), ("ScaleCritic", "multi_scale", [16] * 7)],
)
def test_hifigan_critics_give_flowruns_logits(peer, run_nodes, tmp_path, name, model, widths):
    torch.manual_seed(0)
    critic = getattr(peer("hifigan"), name)(widths)
    critic(torch.randn(1, 1, 500))  # Spectral norm starts from a poor estimate.
    save_file(critic.state_dict(), tmp_path / "critic.safetensors")
    run_nodes(f"""
        files = {{ type = "files", path = "builtin:speech", limit = 1 }}
        data = {{ type = "batch", in = {{ audio = "normal([1, 500])" }}, size = 1 }}
        judge = {{ type = "forward", model = "critic", in.audio = "data.audio" }}
        [look.write]
        type = "write_tensors"
        folder = "out"
        format = "safetensors"
        in = {{ name = "'a'", audio = "data.audio", logits = "cat(judge.logits, 1)" }}
        [model.critic]
        type = "{model}_discriminator"
        widths = {widths}
        weights = "critic.safetensors"
        """)
    ours = load_file(next((tmp_path / "out").glob("*.safetensors")))
    verdict = critic.eval()(ours["audio"])
    assert_matches(torch.cat([layers[-1].flatten() for layers in verdict]), ours["logits"][0])


def test_asgan(peer, vectors):
    asgan, data = peer("asgan"), vectors("asgan/generator_sg3")
    layers = [(8, 3, 6), (7, 3, 6), (6, 3, 12), (6, 5, 24), (5, 3, 24)]
    g = loaded(asgan.Generator(layers, 5, 6, 8, 12), data, "g.")
    assert_matches(g(data["in.z"]), data["out.eval"])
    data = vectors("asgan/discriminator")
    d = loaded(asgan.Discriminator(5, 12, 6, (2, 1, 2)), data, "d.")
    assert_matches(d(data["in.real"]), data["out.real"])


def test_deep_privacy2(peer, vectors):
    module, data = peer("deep_privacy2"), vectors("deep_privacy2/face_model")
    given = data["in.condition"].float(), data["in.mask"].float()
    g = loaded(module.Generator([3, 6, 12, 12], 6, 8), data, "G.")
    assert_matches(g(data["in.z"], *given), data["out.img"])
    d = loaded(module.Discriminator([3, 6, 12, 12]), data, "D.")
    assert_matches(d(data["in.img"], *given), data["out.score_real"])


def test_rrcm(peer, vectors):
    data = vectors("rrcm/vit_forward")
    vit = loaded(peer("rrcm").Vit(8, 4, 16, 2, 2, 24, 8), data, "weights.")
    assert_matches(vit(data["in.x"], data["in.t"])[1], data["out.projection_eval"])


@pytest.mark.parametrize("mode", ["bidirectional", "causal"])
def test_jen1(peer, vectors, mode):
    jen1, data = peer("jen1"), vectors("jen1/unet")
    sizes = jen1.Sizes(4, 8, (1, 1, 2, 4), (1, 4, 2), (1, 2, 1), (0, 0, 1), 2, 4, 12, 6)
    unet = loaded(jen1.Unet(sizes), vectors("jen1/weights"))
    x = torch.cat([data["in.x"], data["in.context"]], 1)
    text = data["in.embedding"], data["in.embedding_mask"]
    assert_matches(unet(x, data["in.t"].float(), *text, mode == "causal")[0], data[f"{mode}.out"])
