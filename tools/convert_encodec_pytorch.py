"""Turns a checkpoint of encodec-pytorch into weights for flowrun, and runs none of its code.

A codec becomes a Hugging Face folder, for `init=` and for transformers. A discriminator becomes one
.safetensors file. Needs the packages torch and safetensors.
"""

import argparse
import json
import math
import pickle
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

Tensors = dict[str, torch.Tensor]


class Inert:
    """Stands in for every class or function that a pickle names, and does nothing."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_tensors(file: Path) -> Tensors:
    names = []
    if zipfile.is_zipfile(file):
        names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
    with torch.serialization.safe_globals([(Inert, name) for name in names]):
        stored = torch.load(file, map_location="cpu", weights_only=True)
    if isinstance(stored, dict):
        stored = stored.get("model_state_dict", stored)
    if not isinstance(stored, dict) or not all(map(torch.is_tensor, stored.values())):
        raise ValueError("it holds neither a state dict nor a model_state_dict")
    spelled = {}
    for name, tensor in stored.items():
        name = name.removeprefix("module.")
        name = name.replace("parametrizations.weight.original0", "weight_g")
        name = name.replace("parametrizations.weight.original1", "weight_v")
        spelled[name] = tensor.clone(memory_format=torch.contiguous_format)
    return spelled


def transformers_name(name: str) -> str:
    name = name.replace(".vq.layers.", ".layers.").replace("._codebook.", ".codebook.")
    name = re.sub(r"\.(conv|convtr)\.\1\.", ".conv.", name.replace(".model.", ".layers."))
    return re.sub(r"\.(conv|convtr)\.norm\.", ".norm.", name)


def shapes_matching(tensors: Tensors, pattern: str) -> list[torch.Size]:
    """In the order of the layers' numbers."""
    names = [name for name in tensors if re.fullmatch(pattern, name)]
    names.sort(key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    return [tensors[name].shape for name in names]


def read_shape(tensors: Tensors) -> dict[str, Any]:
    weight = r"\.weight(_v)?"
    plain = shapes_matching(tensors, r"encoder\.model\.\d+\.conv\.conv" + weight)
    upsampling = shapes_matching(tensors, r"decoder\.model\.\d+\.convtr\.convtr" + weight)
    narrowing = shapes_matching(tensors, r"encoder\.model\.\d+\.block\.1\.conv\.conv" + weight)
    codebooks = shapes_matching(tensors, r"quantizer\..*\.embed")
    lstms = shapes_matching(tensors, r"encoder\..*\.weight_hh_l\d+")
    if not (plain and upsampling and narrowing and codebooks and lstms):
        raise ValueError("its tensors are not those of encodec-pytorch's codec or discriminator")
    has_norm = any(".norm." in name for name in tensors)
    return {
        "audio_channels": plain[0][1],
        "num_filters": plain[0][0],
        "kernel_size": plain[0][2],
        "last_kernel_size": plain[-1][2],
        "hidden_size": plain[-1][0],
        "upsampling_ratios": [shape[2] // 2 for shape in upsampling],
        "num_residual_layers": len(narrowing) // len(upsampling),
        "residual_kernel_size": narrowing[0][2],
        "compress": narrowing[-1][1] // narrowing[-1][0],
        "use_conv_shortcut": any(".shortcut." in name for name in tensors),
        "num_lstm_layers": len(lstms),
        "codebook_size": codebooks[0][0],
        "norm_type": "time_group_norm" if has_norm else "weight_norm",
    }


def make_config(tensors: Tensors, arguments: argparse.Namespace) -> dict[str, Any]:
    shape = read_shape(tensors)
    rate = arguments.rate or 24_000 * shape["audio_channels"]
    frame_rate = math.ceil(rate / math.prod(shape["upsampling_ratios"]))
    bits_a_second = math.ceil(math.log2(shape["codebook_size"])) * frame_rate
    codebooks = sum(name.endswith(".embed") for name in tensors)
    counts = sorted({codebooks} | {2**power for power in range(1, codebooks.bit_length())})
    causal = shape["norm_type"] == "weight_norm" if arguments.causal is None else arguments.causal
    return shape | {
        "model_type": "encodec",
        "sampling_rate": rate,
        "target_bandwidths": [count * bits_a_second / 1000 for count in counts],
        "use_causal_conv": causal,
        "normalize": arguments.normalize,
        "chunk_length_s": arguments.segment,
        "overlap": arguments.overlap if arguments.segment else None,
    }


def convert(arguments: argparse.Namespace) -> None:
    tensors = read_tensors(arguments.checkpoint)
    output: Path = arguments.output
    if any(name.startswith("discriminators.") for name in tensors):
        if output.suffix != ".safetensors":
            raise ValueError("it is a discriminator, so end the output's name in .safetensors")
        # flowrun computes the STFT's window itself.
        save_file({name: each for name, each in tensors.items() if ".window" not in name}, output)
        return
    config = make_config(tensors, arguments)
    output.mkdir(parents=True, exist_ok=True)
    renamed = {transformers_name(name): each for name, each in tensors.items()}
    save_file(renamed, output / "model.safetensors", metadata={"format": "pt"})
    (output / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    print("A checkpoint does not record these; give the flags if its training had others:")
    for key in ("sampling_rate", "use_causal_conv", "normalize", "chunk_length_s"):
        print(f"  {key} = {json.dumps(config[key])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    switch = argparse.BooleanOptionalAction
    parser.add_argument("checkpoint", type=Path, help="a .pt file")
    parser.add_argument("output", type=Path, help="a new folder, or a .safetensors file")
    parser.add_argument("--rate", type=int, help="in Hz; by default 24000, or 48000 for stereo")
    parser.add_argument("--causal", action=switch, help="by default, unless it has group norm")
    parser.add_argument("--normalize", action=switch, default=True, help="by default, it does")
    parser.add_argument("--segment", type=float, help="in seconds; by default none")
    parser.add_argument("--overlap", type=float, default=0.01, help="of the segments")
    arguments = parser.parse_args()
    if arguments.output.is_file() or any(arguments.output.glob("*")):
        parser.error(f"{arguments.output} exists already")
    try:
        convert(arguments)
    except (OSError, EOFError, ValueError, RuntimeError, pickle.UnpicklingError) as error:
        reason = str(error) or "it ends early"
        if isinstance(error, pickle.UnpicklingError):
            reason = "it is no checkpoint, or its pickle asks for more than tensors and plain data"
        print(f"error: cannot convert {arguments.checkpoint}: {reason}", file=sys.stderr)
        sys.exit(2)
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
