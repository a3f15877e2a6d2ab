"""Every recipe and flow on the stand-in device agrees with the CPU, and keeps to its budgets."""

import functools
import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image
from ranks import metrics, write_clips
from safetensors.numpy import load_file

GRAPHS = Path(__file__).resolve().parents[2] / "graphs"


def with_included_flows(file):
    graph = tomllib.loads(file.read_text())
    for name in graph.get("include", []):
        included = with_included_flows(file.parent / name)
        graph = included | graph | {"flow": graph.get("flow", {}) | included.get("flow", {})}
    return graph


RECIPES = {file.stem: with_included_flows(file) for file in sorted(GRAPHS.glob("*.toml"))}
# Few steps, since a GAN soon blows rounding up. Each step is logged.
TRAINING = {
    "asgan": "steps=3 log_every=1 norms_every=1",
    "dac": "steps=2 log_every=1",
    "deep_privacy2": "steps=2 log_images=8 r1_every=2 path_from=0 lr=1e-5",
    "encodec": "steps=3 log_every=1 d_chance=1",
    "enhance": "steps=3 log_every=1",
    "hifigan": "steps=2 log_every=1",
    "jen1": "steps=2 sample_steps=2",
    "mimi": "steps=2 log_every=1",
    "rrcm": "pretrain_steps=2 tune_steps=2 log_every=1",
    "vocos": "steps=2 log_every=1",
}
MUSIC = "prompt=bells sample_steps=2"
CODING = {
    "encode": "input=../clips output=out code_format=npy piece_seconds=1",
    "decode": "input=../RECIPE-encode-cpu/out output=out",
    "reconstruct": "input=../clips output=out piece_seconds=1",
    "score": "input=../clips output=out.csv",
    "export": "output=out",
}
USES = {
    ("asgan", "features"): "input=../clips output=out",
    ("asgan", "generate"): "count=2 output=out speech_from_mel.guess.iterations=2",
    ("deep_privacy2", "inpaint"): "input=../photo.png box=[4,4,20,20] output=out.png",
    ("enhance", "enhance"): "input=../clips output=out",
    ("enhance", "score"): "noise=builtin:music input=../clips output=out.csv",
    ("hifigan", "reconstruct"): "input=../clips output=out",
    ("hifigan", "export"): "output=out",
    ("jen1", "generate"): f"{MUSIC} output=out.wav",
    ("jen1", "inpaint"): f"{MUSIC} input=../clips/00.wav start=0.02 end=0.06 output=out.wav",
    ("jen1", "continue"): f"{MUSIC} input=../clips/00.wav output=out.wav",
    ("jen1", "store"): "data=../clips captions=names chunk=0.1 output=out",
    ("prepare", "prepare"): "input=../clips output=out rate=16000",
    ("rrcm", "probe"): "",
    ("rrcm", "finetune"): "",
    ("rrcm", "certify"): "output=out.csv",
} | {
    (recipe, flow): arguments.replace("RECIPE", recipe)
    for recipe in ("dac", "encodec", "mimi", "vocos")
    for flow, arguments in CODING.items()
}
WAYS = {"cpu": ("cpu", "float32"), "float32": ("standin", "float32"), "bf16": ("standin", "bf16")}


def evaluated_flows(recipe):
    tables = [RECIPES[recipe].get(name, {}) for name in RECIPES[recipe]["flow"]]
    return {node.get("flow") for table in tables for node in table.values() if type(node) is dict}


FLOWS = [
    (recipe, flow)
    for recipe, graph in RECIPES.items()
    for flow in graph["flow"]
    if flow not in evaluated_flows(recipe)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standin")
    write_clips(folder / "clips", 2, 1)
    soundfile.write(folder / "clips/long.wav", 0.3 * np.sin(np.arange(30_000) / 9), 24_000)
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    Image.fromarray(pixels).save(folder / "photo.png")
    return folder


@pytest.fixture(scope="module")
def run_flow(flowrun, folder):
    """Returns the folder that the flow ran in. It takes the weights that the CPU trained."""

    @functools.cache
    def run(recipe, flow, way):
        device, precision = WAYS[way]
        place = folder / f"{recipe}-{flow}-{way}"
        place.mkdir()
        command = [recipe, "--flow", flow, "--device", device, f"precision={precision}"]
        if recipe in TRAINING:
            command += ["--preset", "tiny", *TRAINING[recipe].split()]
        if flow != "train":
            command += USES[recipe, flow].split()
        if flow != "train" and recipe in TRAINING:
            trained = run(recipe, "finetune" if flow == "certify" else "train", "cpu") / "run"
            command.append(f"init={trained}")
        if flow == "decode":
            run(recipe, "encode", "cpu")
        flowrun(*command, "--threads", 1, "--out", "run", cwd=place)
        return place

    return run


def numbers_in(file):
    if file.suffix == ".wav":
        return soundfile.read(file)[0]
    if file.suffix == ".npy":
        return np.load(file)
    if file.suffix == ".png":
        return np.asarray(Image.open(file))
    if file.suffix == ".safetensors":
        return np.concatenate([tensor.ravel() for _, tensor in sorted(load_file(file).items())])
    table = np.genfromtxt(file, delimiter=",", skip_header=1)
    return table[np.isfinite(table)]


def results(place):
    """The files that a flow wrote, and what it logged under each name."""
    kinds = (".wav", ".npy", ".png", ".safetensors", ".csv")
    files = [file for file in [*place.glob("out.*"), *place.glob("out/*")] if file.suffix in kinds]
    found = {str(file.relative_to(place)): numbers_in(file).astype(float) for file in files}
    for log in place.glob("run/**/metrics.jsonl"):
        for (_, name), value in metrics(log.parent).items():
            if name != "step":
                found.setdefault(f"{log.parent.name}/{name}", []).append(value)
    return found


@pytest.mark.parametrize(("recipe", "flow"), FLOWS)
def test_each_flow_agrees_with_the_cpu(run_flow, recipe, flow):
    expected = results(run_flow(recipe, flow, "cpu"))
    assert expected
    for way, tolerance in [("float32", 2e-3), ("bf16", 0.1)]:
        found = results(run_flow(recipe, flow, way))
        assert found.keys() == expected.keys()
        errors = {
            name: np.linalg.norm(np.subtract(found[name], wanted)) / (np.linalg.norm(wanted) + 1e-3)
            for name, wanted in expected.items()
        }
        assert np.isfinite(list(errors.values())).all()
        # In 16 bits, a code or a vote that flips moves a single figure by any amount.
        typical = max if way == "float32" else lambda values: np.median(list(values))
        assert typical(errors.values()) <= tolerance, (way, errors)


@pytest.fixture
def counts(flowrun, tmp_path):
    """Trains on the stand-in, and returns what it counted for each line of metrics."""
    runs = iter(range(100))

    def run(recipe, *arguments):
        out = tmp_path / str(next(runs))
        common = ["--device", "standin", "--threads", 1, "validate=false", "--out", out]
        flowrun(recipe, *" ".join(arguments).split(), *common)
        lines = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
        return [
            {name.removeprefix("device/"): value for name, value in line.items()} for line in lines
        ]

    return run


def test_encodec_with_all_codebooks_keeps_to_its_launches_and_collectives(counts):
    full_size = "--preset bench batch=2 seconds=0.1 steps=2 model.codec.kmeans_iterations=1"
    step = counts("encodec", full_size, "train.fake.in.bandwidth=24 --ranks 2")[-1]
    assert 1000 < step["launches"] <= 1800
    assert 0 < step["collectives"] <= 10


def test_jen1_keeps_to_its_launches(flowrun, counts, tmp_path):
    from transformers import T5Config, T5EncoderModel

    # The full depth of all three networks, and the full length of a chunk.
    text = T5Config(
        d_model=8, d_kv=4, d_ff=8, num_layers=24, num_heads=2, feed_forward_proj="gated-gelu"
    )
    T5EncoderModel(text).save_pretrained(tmp_path / "t5")
    narrow = ["filters=2", "model.codec.latent=8", "model.codec.kmeans_iterations=1", "batch=1"]
    codec = ["encodec", "--preset", "stereo48", "data=builtin:audio", "steps=1", "validate=false"]
    flowrun(*codec, *narrow, "model.critic.filters=1", "--out", tmp_path / "codec")
    (tmp_path / "music").mkdir()
    for name in "abcdef":
        noise = np.random.default_rng(ord(name)).normal(0, 0.1, 88_000)
        soundfile.write(tmp_path / f"music/{name}.wav", noise, 8000)
    lines = counts(
        "jen1",
        f"data={tmp_path / 'music'} captions=names codec={tmp_path / 'codec'} valid_share=0.1",
        f"t5={tmp_path / 't5'}",
        "from_audio.words.vocabulary=${none}",
        "text_width=8 text_length=4 model.unet.width=32 steps=4 accumulate=2",
        f"model.unet.multipliers={json.dumps([1] * 10, separators=',:')}",
    )
    assert 8000 < lines[-1]["launches"] <= 12_000


def test_accumulation_waits_and_exchanges_gradients_once_for_each_update(counts):
    def per_update(steps):
        settings = f"accumulate={steps} steps={2 * steps} save_every=100 standardize=false"
        line = counts("jen1", "--preset tiny --ranks 2", settings)[-1]
        return {name: steps * line[name] for name in ("waits", "collective_bytes")}

    one, four = per_update(1), per_update(4)
    assert one["waits"] == four["waits"] == 2  # The other is the line of metrics.
    assert four["collective_bytes"] < 1.01 * one["collective_bytes"]


def test_noise_is_not_uploaded(counts):
    step = counts("rrcm", "--preset tiny size=32 pretrain_steps=2 log_every=1")[-1]
    view = 8 * 3 * 32 * 32
    assert 3 * view <= step["upload_bytes"] < 4 * view  # Three views as bytes.


@pytest.mark.parametrize(
    ("recipe", "models", "settings", "small"),
    [
        (
            "encodec",
            "codec critic",
            "--preset bench seconds=0.25 steps=2 model.codec.codebook_size=16 "
            "model.codec.lstm_layers=0 model.codec.latent=8",
            2,
        ),
        (
            "deep_privacy2",
            "g d",
            "data=builtin:images steps=2 r1_every=1 size=[64,64] log_images=4 "
            "model.g.width=8 model.d.width=8 z_size=8 model.g.w_size=8",
            4,
        ),
        (
            "rrcm",
            "online",
            "data=builtin:images pretrain_steps=2 size=128 width=48 log_every=1 "
            "model.online.projector_width=16",
            4,
        ),
    ],
)
def test_recompute_halves_what_an_item_needs_and_changes_no_loss(
    counts, recipe, models, settings, small
):
    def measure(flag):
        keys = [f"model.{model}.recompute={flag}" for model in models.split()]
        few, many = (counts(recipe, settings, *keys, f"batch={n}")[-1] for n in (small, 2 * small))
        losses = {name: value for name, value in many.items() if name.startswith("train/")}
        return many["peak_bytes"] - few["peak_bytes"], losses

    (plain, expected), (recomputed, losses) = measure("false"), measure("true")
    assert 0 < recomputed <= plain / 2
    assert losses == pytest.approx(expected, rel=1e-4, abs=1e-6)
