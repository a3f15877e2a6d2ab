"""Changes how a module's layers compute, and nothing of what they compute."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from .ranks import Share, WholeBatchDraws


def kernels_take(signal: Tensor, axes: int) -> bool:
    """An export traces the layers, and its runtime knows only PyTorch's own operators."""
    return signal.is_cpu and signal.dim() == axes and not torch.compiler.is_exporting()


def tuned_convolution(layer: Any, signal: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if not kernels_take(signal, weight.dim()):
        return type(layer)._conv_forward(layer, signal, weight, bias)
    if isinstance(layer, nn.Conv2d):
        return torch.ops.flowrun.conv2d(
            signal, weight, bias, layer.stride, layer.padding, layer.dilation
        )
    sizes = layer.stride[0], layer.padding[0], layer.dilation[0]
    return torch.ops.flowrun.conv1d(signal, weight, bias, *sizes)


def tuned_transposed(layer: Any, signal: Tensor, output_size: list[int] | None = None) -> Any:
    if not kernels_take(signal, 3) or output_size is not None:
        return nn.ConvTranspose1d.forward(layer, signal, output_size)
    cut = layer.padding[0], layer.padding[0] - layer.output_padding[0]
    return torch.ops.flowrun.conv_transpose1d(
        signal, layer.weight, layer.bias, layer.stride[0], *cut
    )


def use_tuned_kernels(module: nn.Module) -> None:
    """Layers of a kind that the kernels lack, and those that compute in their own way, stay."""
    for layer in module.modules():
        if not isinstance(layer, nn.Conv1d | nn.Conv2d | nn.ConvTranspose1d):
            continue
        if layer.groups != 1 or layer.padding_mode != "zeros" or isinstance(layer.padding, str):
            continue
        own = type(layer)
        if own._conv_forward in (nn.Conv1d._conv_forward, nn.Conv2d._conv_forward):
            vars(layer)["_conv_forward"] = functools.partial(tuned_convolution, layer)
        elif (
            own.forward is nn.ConvTranspose1d.forward
            and layer.dilation == (1,)
            and layer.output_padding[0] <= layer.padding[0]
        ):
            vars(layer)["forward"] = functools.partial(tuned_transposed, layer)


def blocks_of(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost members of lists of layers that have layers of their own, and no buffers."""
    for child in module.children():
        is_block = isinstance(module, nn.Sequential | nn.ModuleList) and any(
            True for _ in child.children()
        )
        if (
            is_block
            and not isinstance(child, nn.ModuleList)
            and not any(True for _ in child.buffers())
        ):
            yield child
        else:
            yield from blocks_of(child)


@contextlib.contextmanager
def recomputing(module: nn.Module, share: Share | None) -> Iterator[None]:
    def contexts() -> tuple[Any, Any]:
        return contextlib.nullcontext(), WholeBatchDraws(
            share
        ) if share else contextlib.nullcontext()

    def recomputed(forward: Callable[..., Any]) -> Callable[..., Any]:
        return functools.partial(checkpoint, forward, use_reentrant=False, context_fn=contexts)

    blocks = [each for each in set(blocks_of(module)) if "forward" not in vars(each)]
    for block in blocks:
        vars(block)["forward"] = recomputed(block.forward)
    try:
        yield
    finally:
        for block in blocks:
            del vars(block)["forward"]
