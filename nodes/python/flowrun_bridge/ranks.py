"""Makes a call on one rank's items give what it would give on the whole batch."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
OF_A_SIZE = {aten.rand: 0, aten.randn: 0, aten.randint: -1, aten.normal: -1}
OF_A_TENSOR = {
    *(aten.rand_like, aten.randn_like, aten.randint_like, aten.native_dropout, aten.multinomial),
    *(aten.bernoulli, aten.normal, aten.poisson),
}
IN_PLACE = {aten.bernoulli_, aten.normal_, aten.uniform_, aten.exponential_, aten.random_}


@dataclass
class Share:
    places: list[int]  # Where in the batch this rank's items are.
    items: int  # In the whole batch.
    normalize: Callable[..., torch.Tensor]


class WholeBatchNorm(torch.overrides.TorchFunctionMode):
    """Gives every batch norm the statistics of all ranks' items."""

    def __init__(self, normalize: Callable[..., torch.Tensor]) -> None:
        self.normalize = normalize

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is not torch.nn.functional.batch_norm:
            return func(*args, **(kwargs or {}))
        bound = inspect.signature(func).bind(*args, **(kwargs or {}))
        bound.apply_defaults()
        values, mean, variance, weight, bias, training, momentum, epsilon = bound.args
        if not training:
            return func(*bound.args)
        result = self.normalize(values, mean, variance, momentum, epsilon).movedim(1, -1)
        result = result if weight is None else result * weight
        result = result if bias is None else result + bias
        return result.movedim(-1, 1).to(values.dtype).contiguous()


class WholeBatchDraws(TorchDispatchMode):
    """Draws for the whole batch, as one process would, and keeps this rank's items.

    A shape has the items along the first axis that is as long as their number, or else in equal
    runs along its first. Any other draw is the same on all ranks.
    """

    def __init__(self, share: Share) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.share = share

    def axis_of_items(self, shape: Sequence[int], of_activations: bool) -> int | None:
        own = len(self.share.places)
        if tuple(shape) in ((), (1,)) and not (of_activations and shape):
            return None
        if own in shape[: 1 if own == 1 else None]:
            return list(shape).index(own)
        return 0 if of_activations and shape[0] % own == 0 else None

    def rows(self, size: int, device: torch.device) -> torch.Tensor:
        """Where this rank's `size` rows lie among those of the whole batch."""
        each = size // len(self.share.places)
        return (
            (torch.tensor(self.share.places)[:, None] * each + torch.arange(each))
            .flatten()
            .to(device)
        )

    def whole(self, own: torch.Tensor, axis: int) -> torch.Tensor:
        """With the same order in memory, which is the order of the draws. Other ranks' rows hold
        copies of this rank's, so that they are valid arguments."""
        order = sorted(range(own.dim()), key=own.stride, reverse=True)
        shape = list(own.shape)
        shape[axis] = shape[axis] // len(self.share.places) * self.share.items
        whole = torch.empty_permuted(shape, order, dtype=own.dtype, device=own.device)
        whole.copy_(own.narrow(axis, 0, 1))
        return whole.index_copy_(axis, self.rows(own.shape[axis], own.device), own)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, op = kwargs or {}, func.overloadpacket
        tensors = [each for each in args if isinstance(each, torch.Tensor)]
        if tensors and (op in OF_A_TENSOR or op in IN_PLACE) and "out" not in kwargs:
            shape = tensors[0].shape
            axis = self.axis_of_items(shape, of_activations=True)
            if axis is not None and tensors[0].numel() > 0:
                return self.draw_for_tensor(func, args, kwargs, tensors[0], axis)
        elif not tensors and op in OF_A_SIZE and "out" not in kwargs:
            size = args[OF_A_SIZE[op]]
            axis = self.axis_of_items(size, of_activations=False)
            if axis is not None:
                whole = [*size[:axis], self.share.items, *size[axis + 1 :]]
                drawn = func(*(whole if each is size else each for each in args), **kwargs)
                return drawn.index_select(axis, self.rows(size[axis], drawn.device))
        return func(*args, **kwargs)

    def draw_for_tensor(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], own: torch.Tensor, axis: int
    ) -> Any:
        def widened(each: Any) -> Any:
            is_alike = isinstance(each, torch.Tensor) and each.shape == own.shape
            return self.whole(each, axis) if is_alike else each

        drawn = func(*map(widened, args), **kwargs)
        rows = self.rows(own.shape[axis], own.device)
        if isinstance(drawn, tuple):
            return tuple(each.index_select(axis, rows) for each in drawn)
        kept = drawn.index_select(axis, rows)
        return own.copy_(kept) if func.overloadpacket in IN_PLACE else kept


@contextlib.contextmanager
def as_one_process(share: Share | None) -> Iterator[None]:
    if share is None:
        yield
        return
    with WholeBatchNorm(share.normalize), WholeBatchDraws(share):
        yield
