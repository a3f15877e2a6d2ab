"""The speech encoder against transformers, HiFi-GAN's losses against PyTorch, and the recipes'
flows as their users chain them."""

import shutil

import huggingface_hub
import numpy as np
import pytest
import soundfile
import torch
import transformers
from ranks import metrics, write_clips
from safetensors.torch import load_file
from torch.nn import functional

SMALL = {
    "conv_dim": [8] * 7,
    "hidden_size": 12,
    "intermediate_size": 20,
    "num_hidden_layers": 3,
    "num_attention_heads": 3,
    "num_conv_pos_embeddings": 6,
    "num_conv_pos_embedding_groups": 2,
}
LARGE_KIND = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
ENCODERS = {
    "hubert": lambda: transformers.HubertModel(transformers.HubertConfig(**SMALL)),
    "distilled": lambda: transformers.HubertForCTC(
        transformers.HubertConfig(
            **SMALL | {"num_conv_pos_embeddings": 5}, feat_proj_layer_norm=False
        )
    ),
    "large": lambda: transformers.Wav2Vec2ForPreTraining(
        transformers.Wav2Vec2Config(**SMALL, **LARGE_KIND)
    ),
}


def save_encoder(kind, folder):
    torch.manual_seed(0)
    model = ENCODERS[kind]().eval()
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model.base_model


@pytest.fixture
def clips(tmp_path):
    (tmp_path / "clips").mkdir()
    random = np.random.default_rng(0)
    for number, length in enumerate([16_000, 9001, 16_000, 4321, 12_345, 15_999]):
        tone = np.sin(np.arange(length) * random.uniform(0.03, 0.3))
        audio = 0.2 * tone + 0.05 * random.normal(size=length)
        soundfile.write(tmp_path / f"clips/{number}.wav", audio, 16_000, "FLOAT")
    return tmp_path / "clips"


def assert_features_agree(flowrun, model, weights, layer, clips, extractor=None, env=None):
    output = clips.with_name(f"features-{layer}")
    flowrun(
        *("asgan", "--flow", "features", f"input={clips}", f"output={output}"),
        *(f"hubert={weights}", f"hubert_layer={layer}"),
        cwd=clips.parent,
        env=env,
    )
    for clip in clips.iterdir():
        audio = soundfile.read(clip, dtype="float32")[0]
        if extractor:
            audio = extractor(audio, sampling_rate=16_000).input_values[0]
        # The recipe gives a frame of 400 samples for each hop of 320 that the audio begins.
        padded_length = (len(audio) - 1) // 320 * 320 + 400
        audio = functional.pad(torch.tensor(audio), (0, padded_length - len(audio)))
        with torch.no_grad():
            expected = model(audio[None], output_hidden_states=True).hidden_states[layer][0].numpy()
        ours = np.load(output / f"{clip.stem}.npy")
        assert ours.shape == expected.shape
        assert np.abs(ours - expected).max() <= 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("kind", ENCODERS)
def test_random_encoders_agree_with_transformers(flowrun, clips, tmp_path, kind):
    model = save_encoder(kind, tmp_path / "model")
    assert_features_agree(flowrun, model, tmp_path / "model", 2, clips)


def test_released_weights_agree_with_transformers(flowrun, clips):
    name = "facebook/wav2vec2-base-960h"
    try:
        for file in ["config.json", "model.safetensors", "preprocessor_config.json"]:
            huggingface_hub.hf_hub_download(name, file)
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    model = transformers.Wav2Vec2Model.from_pretrained(name).eval()
    extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(name)
    assert_features_agree(flowrun, model, f"hf:{name}", 6, clips, extractor)


def test_the_preprocessors_settings_count(flowrun, serve_as_hub, clips, tmp_path):
    model = save_encoder("large", tmp_path / "model")
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=True)
    env = serve_as_hub(tmp_path / "model", "me/speech")
    offline = env | {"HF_HUB_OFFLINE": "1"}
    # That the repository has no preprocessor is remembered.
    assert_features_agree(flowrun, model, "hf:me/speech", 0, clips, env=env)
    assert_features_agree(flowrun, model, "hf:me/speech", 1, clips, env=offline)

    # A cache that only has the weights does not tell.
    extractor.save_pretrained(tmp_path / "model")
    shutil.rmtree(tmp_path / "hf/hub/models--me--speech/.no_exist")
    features = ["asgan", "--flow", "features", "hubert=hf:me/speech", "input=clips", "output=x"]
    refused = flowrun(*features, "hubert_layer=1", cwd=tmp_path, env=offline, status=2)
    assert "preprocessor_config.json" in refused.stderr
    assert_features_agree(flowrun, model, "hf:me/speech", 2, clips, extractor, env)


def test_hubert_features_from_recordings_to_new_audio(flowrun, clips, tmp_path):
    save_encoder("hubert", tmp_path / "model")
    hubert = ["features=hubert", "feature_size=12", "hubert=model", "hubert_layer=2"]
    rows = [f"{clip},zero" for clip in sorted(clips.iterdir())]
    (tmp_path / "train.csv").write_text("\n".join(["path,label", *rows]))

    def run(*arguments, status=0):
        return flowrun(*arguments, cwd=tmp_path, status=status)

    asgan = ["asgan", "--preset", "tiny", *hubert, "steps=6"]
    run(*asgan, "--flow", "features", "input=train.csv", "output=stored")
    assert np.load(tmp_path / "stored/0.npy").shape == (50, 12)
    run(*asgan, "data=train.csv", "valid_data=train.csv", "--out", "live")
    run(*asgan, "data=stored", "valid_data=stored", "stored=true", "--out", "from-stored")
    live, stored = metrics(tmp_path / "live"), metrics(tmp_path / "from-stored")
    for key in [(0, "valid/frechet"), (0, "valid/d_loss")]:
        assert live[key] == pytest.approx(stored[key], rel=1e-3)
    assert not (tmp_path / "from-stored/checkpoints/latest/hubert.safetensors").exists()

    generate = ["asgan", "--flow", "generate", "init=live", "output=new", "count=2"]
    assert "add vocoder=RUN" in run(*generate, status=2).stderr
    run("hifigan", "--preset", "tiny", "data=clips", "steps=1", "--out", "mel-vocoder")
    refused = run(*generate, "vocoder=mel-vocoder", status=2)
    assert 'features = "mel", not "hubert"' in refused.stderr
    run("hifigan", "--preset", "tiny", *hubert, "data=clips", "steps=2", "--out", "vocoder")
    run(*generate, "vocoder=vocoder")
    audio, rate = soundfile.read(tmp_path / "new/00000001.wav")
    assert (len(audio), rate) == (16_000, 16_000)
    assert np.count_nonzero(audio) == pytest.approx(12 * 320, rel=0.05)


def test_mel_frames_can_be_judged_by_hubert_through_a_vocoder(flowrun, clips, tmp_path):
    save_encoder("hubert", tmp_path / "model")
    flowrun("hifigan", "--preset", "tiny", "steps=1", "--out", "vocoder", cwd=tmp_path)
    asgan = ["asgan", "--preset", "tiny", "steps=2", "vocoder=vocoder"]
    flowrun(*asgan, "--out", "frames", cwd=tmp_path)
    heard = ["frechet_over=hubert", "hubert=model", "hubert_layer=1"]
    flowrun(*asgan, *heard, "--out", "heard", cwd=tmp_path)
    key = (2, "valid/frechet")
    assert 0 < metrics(tmp_path / "heard")[key] != metrics(tmp_path / "frames")[key]

    reconstruct = [
        "hifigan",
        "--flow",
        "reconstruct",
        "init=vocoder",
        "input=clips",
        "output=again",
    ]
    flowrun(*reconstruct, cwd=tmp_path)
    assert soundfile.info(tmp_path / "again/1.wav").frames == 9001 // 160 * 160


@pytest.mark.parametrize(
    ("mistake", "said"), [("bach=4", "did you mean 'batch'?"), ("frames=50", "use frames = 12")]
)
def test_a_mistake_is_named_without_a_download_of_unused_weights(flowrun, tmp_path, mistake, said):
    offline = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    result = flowrun("asgan", "--preset", "tiny", mistake, cwd=tmp_path, status=2, env=offline)
    assert said in result.stderr
    assert "hubert" not in result.stderr


def convolution(weights, name, signal, stride=1, groups=1):
    if f"{name}.weight_orig" in weights:
        weight = weights[f"{name}.weight_orig"]
        right = functional.normalize(weight.flatten(1).T @ weights[f"{name}.weight_u"], dim=0)
        weights[f"{name}.weight_u"] = functional.normalize(weight.flatten(1) @ right, dim=0)
        weight = weight / (weights[f"{name}.weight_u"] @ weight.flatten(1) @ right)
    else:
        weight = torch._weight_norm(weights[f"{name}.weight_v"], weights[f"{name}.weight_g"])
    bias, reach = weights[f"{name}.bias"], weight.shape[2] // 2
    if weight.dim() == 4:
        return functional.conv2d(signal, weight, bias, (stride, 1), (reach, 0))
    return functional.conv1d(signal, weight, bias, stride, reach, groups=groups)


def network(weights, index, signal, layers):
    features = []
    for number, (stride, groups) in enumerate(layers):
        name = f"discriminators.{index}.convs.{number}"
        signal = functional.leaky_relu(convolution(weights, name, signal, stride, groups), 0.1)
        features.append(signal)
    return [*features, convolution(weights, f"discriminators.{index}.conv_post", signal)]


def judge(mpd, msd, audio):
    networks = []
    for index, period in enumerate([2, 3]):
        folded = functional.pad(audio, (0, -audio.shape[2] % period), "reflect").unflatten(
            2, (-1, period)
        )
        networks.append(network(mpd, index, folded, [(3, 1)] * 4 + [(1, 1)]))
    for index in range(2):
        layers = [(1, 1), (2, 4), (2, 16), (4, 16), (4, 16), (1, 16), (1, 1)]
        networks.append(network(msd, index, audio, layers))
        audio = functional.avg_pool1d(audio, 4, 2, 2)
    return networks


def test_the_vocoders_losses_equal_pytorchs(flowrun, tmp_path):
    data = write_clips(tmp_path / "clips", 4, 1)
    recipe = [
        "hifigan",
        "--preset",
        "tiny",
        f"data={data}",
        "lr=0",
        "validate=false",
        "log_every=1",
    ]
    recipe += ["model.msd.widths=[16,16,32,32,32,32,8]", "--out", tmp_path / "run"]
    recipe += [
        "train.keep={ type = 'write_tensors', folder = 'kept', format = 'safetensors', in = "
        "{ name = \"['a', 'b']\", real = 'data.audio', fake = 'fake' } }"
    ]
    flowrun(*recipe, "--stop-at", 1, cwd=tmp_path)
    mpd, msd = (
        load_file(tmp_path / f"run/checkpoints/latest/{each}.safetensors")
        for each in ["mpd", "msd"]
    )
    flowrun(*recipe, "--stop-at", 2, cwd=tmp_path)
    items = [load_file(tmp_path / f"kept/{name}.safetensors") for name in "ab"]
    real, fake = (torch.stack([item[name] for item in items]) for name in ["real", "fake"])

    pairs = list(zip(judge(mpd, msd, real), judge(mpd, msd, fake), strict=True))
    critic = sum((1 - r[-1]).square().mean() + f[-1].square().mean() for r, f in pairs)
    pairs = list(zip(judge(mpd, msd, real), judge(mpd, msd, fake), strict=True))
    adversarial = sum((1 - f[-1]).square().mean() for _, f in pairs)
    feature = sum((a - b).abs().mean() for r, f in pairs for a, b in zip(r, f, strict=True))
    logged = metrics(tmp_path / "run")
    total = adversarial + 2 * feature + 45 * logged[2, "train/mel"]
    expected = {"critic": critic, "adversarial": adversarial, "feature": feature, "vocoder": total}
    for name, value in expected.items():
        assert logged[2, f"train/{name}"] == pytest.approx(value.item(), rel=1e-4), name
