"""A codec's `encode` and `decode` as ONNX graphs for any length."""

import importlib.util
import logging
import warnings
from typing import Any

import torch
from torch import Tensor

from .calls import OPTIONAL_OUTPUTS, Request, pick_outputs
from .facts import facts_of
from .model import Bridge

AXES = {"audio": (0, 2), "codes": (0, 1, 2), "scale": (0,)}  # Those whose size is free.


class Method(torch.nn.Module):
    """One method, with the tensors `inputs` and `outputs` and nothing else."""

    def __init__(self, bridge: Bridge, name: str, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.module, self.name, self.inputs, self.outputs = bridge.module, name, inputs, outputs
        self.signature, self.tuple_names = bridge.signature(name), bridge.tuple_names
        self.fixed: dict[str, Any] = {}
        self.offered: dict[str, Any] = {}
        self.hop = 1  # Its input is filled up to a multiple of this.

    def forward(self, tensors: tuple[Tensor, ...]) -> tuple[Any, ...]:
        signal, *further = tensors
        if self.hop > 1:
            whole = (signal.shape[-1] + self.hop - 1) // self.hop * self.hop
            signal = torch.nn.functional.pad(signal, (0, whole - signal.shape[-1]))
        wires = dict(zip(self.inputs, (signal, *further), strict=True)) | self.fixed
        request = Request(self.name, wires, self.offered, ["value", *self.outputs], False, 0, False)
        result = self.signature.call(getattr(self.module, self.name), request)
        first, *rest = pick_outputs(result, request, self.tuple_names, OPTIONAL_OUTPUTS)[1:]
        return (torch.as_tensor(first).long() if self.name == "encode" else first), *rest

    def fills_last_hop(self, audio: Tensor, hop: int) -> bool:
        try:
            return bool(self((audio,))[0].shape[-1] * hop >= audio.shape[-1])
        except (RuntimeError, ValueError, AssertionError):
            return False

    def as_onnx(self, example: tuple[Tensor, ...], other: tuple[Tensor, ...]) -> bytes:
        """The export may fix a size that the code reads, which `other`, of other sizes, shows."""
        free = [dict.fromkeys(AXES[name], torch.export.Dim.AUTO) for name in self.inputs]
        try:
            program = torch.export.export(self, (example,), dynamic_shapes=(tuple(free),))
            results = []
            for function in (self, program.module()):
                torch.manual_seed(0)
                results.append(function(other))
            torch.testing.assert_close(results[1], results[0], rtol=1e-4, atol=1e-5)
        except (RuntimeError, AssertionError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ValueError(
                f"torch.export cannot take {self.signature.text} for any length and batch size: "
                f"{cause}. Compute sizes with + - * // and %, and not with int() or from values"
            ) from None
        graph: Any = torch.onnx.export(
            program,
            input_names=self.inputs,
            output_names=self.outputs,
            opset_version=18,
            verbose=False,
        )
        return bytes(graph.model_proto.SerializeToString())


def onnx_files(bridge: Bridge, bandwidth: float) -> dict[str, bytes]:
    if importlib.util.find_spec("onnxscript") is None:
        raise ValueError("PyTorch's exporter needs a package; run: pip install onnxscript")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    facts = facts_of(bridge.options) | bridge.options
    if "hop" not in facts or "sample_rate" not in facts:
        raise ValueError("only a codec can be exported: it needs the facts sample_rate and hop")
    hop, channels = facts["hop"], facts.get("channels", 1)
    coded = ["codes", "scale"] if facts.get("normalize") else ["codes"]
    encode = Method(bridge, "encode", ["audio"], coded).eval()
    decode = Method(bridge, "decode", coded, ["audio"]).eval()
    bridge.training = False
    encode.fixed = {"bandwidth": bandwidth or None}
    encode.offered = {"sample_rate": facts["sample_rate"]}
    device = next((each.device for _, each, _ in bridge.tensors()), None)
    frames = max(8, facts["sample_rate"] // hop // 2)
    example = 0.1 * torch.randn(2, channels, frames * hop + hop // 2, device=device)
    other = 0.1 * torch.randn(3, channels, (2 * frames + 3) * hop + hop // 3, device=device)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        if not encode.fills_last_hop(example, hop):
            encode.hop = hop
        return {
            "encoder.onnx": encode.as_onnx((example,), (other,)),
            "decoder.onnx": decode.as_onnx(encode((example,)), encode((other,))),
        }
