"""Turns a published Vocos model into a folder for flowrun's `init=`, and runs none of its code.

It takes a folder with config.yaml and pytorch_model.bin, as `hf download charactr/vocos-mel-24khz`
gives. Needs the packages torch, safetensors and pyyaml.
"""

import argparse
import json
import pickle
import sys
from pathlib import Path
from typing import Any

import torch
import yaml
from safetensors.torch import save_file


def arguments_of(config: Any, part: str, kind: str, **defaults: object) -> dict[str, Any]:
    found = config[part]["class_path"].rpartition(".")[2]
    if found != kind:
        raise ValueError(f"its {part} is {found}, and flowrun's Vocos has only {kind}")
    return defaults | dict(config[part].get("init_args") or {})


def read_options(file: Path) -> dict[str, Any]:
    config = yaml.safe_load(file.read_bytes())
    usual = {"sample_rate": 24_000, "n_fft": 1024, "hop_length": 256, "padding": "center"}
    mel = arguments_of(config, "feature_extractor", "MelSpectrogramFeatures", **usual)
    backbone = arguments_of(config, "backbone", "VocosBackbone")
    head = arguments_of(config, "head", "ISTFTHead", padding="same")
    for key in ("n_fft", "hop_length", "padding"):
        if mel[key] != head[key]:
            raise ValueError(f"its features have {key} = {mel[key]}, but its head {head[key]}")
    return {
        "model_type": "vocos",
        "sample_rate": mel["sample_rate"],
        "feature_size": backbone["input_channels"],
        "width": backbone["dim"],
        "inner_width": backbone["intermediate_dim"],
        "blocks": backbone["num_layers"],
        "n_fft": head["n_fft"],
        "hop": head["hop_length"],
        "padding": head["padding"],
    }


def read_weights(file: Path) -> dict[str, torch.Tensor]:
    stored = torch.load(file, map_location="cpu", weights_only=True)
    if not isinstance(stored, dict) or "head.out.weight" not in stored:
        raise ValueError(f"{file.name} is no state dict of Vocos")
    # The windows and the mel filters follow from the options.
    return {
        name: tensor.clone(memory_format=torch.contiguous_format)
        for name, tensor in stored.items()
        if name.startswith(("backbone.", "head.out."))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the model's folder, or its pytorch_model.bin")
    parser.add_argument("output", type=Path, help="a new folder")
    arguments = parser.parse_args()
    source, output = arguments.source, arguments.output
    if output.is_file() or any(output.glob("*")):
        parser.error(f"{output} exists already")
    weights = source / "pytorch_model.bin" if source.is_dir() else source
    try:
        options, tensors = read_options(weights.with_name("config.yaml")), read_weights(weights)
        output.mkdir(parents=True, exist_ok=True)
        save_file(tensors, output / "model.safetensors")
        (output / "config.json").write_text(json.dumps(options, indent=2) + "\n")
    except (pickle.UnpicklingError, EOFError):
        reason = "it is no checkpoint, or its pickle asks for more than tensors and plain data"
    except (KeyError, TypeError) as error:
        reason = f"its config.yaml is not that of Vocos ({error!r})"
    except (OSError, ValueError, RuntimeError, yaml.YAMLError) as error:
        reason = str(error)
    else:
        print(f"Wrote {output}")
        return
    print(f"error: cannot convert {source}: {reason}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main()
