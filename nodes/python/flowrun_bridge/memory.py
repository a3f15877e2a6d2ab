"""The state of a module that lies outside its weights."""

from typing import Any, TypeGuard

import torch


class Memory:
    """What calls may change outside the `state_dict`: numbers and tensors that are attributes, and
    buffers that are not persistent. The runtime gets copies, and may write other values to them."""

    def __init__(self, module: torch.nn.Module) -> None:
        saved = module.state_dict().keys()
        self.numbers: list[tuple[torch.nn.Module, str, float]] = []
        self.tensors: dict[str, tuple[torch.nn.Module, str]] = {}
        self.shapes = {owner: self.shapes_in(owner) for owner in module.modules()}
        for prefix, owner in module.named_modules():
            for key, value in self.attributes(owner).items():
                name = f"{prefix}.{key}".lstrip(".")
                if type(value) in (bool, int, float) and key != "training":
                    self.numbers.append((owner, key, value))
                elif self.is_plain(value) and not value.requires_grad and name not in saved:
                    self.tensors[name] = owner, key
        self.lent: dict[str, torch.Tensor] = {}
        self.originals: dict[str, torch.Tensor] = {}
        self.used = False
        self.changes: bool | None = None  # Known once the rehearsal's calls have been undone.

    @staticmethod
    def attributes(owner: torch.nn.Module) -> dict[str, Any]:
        return {**vars(owner), **dict(owner.named_buffers(recurse=False))}

    @staticmethod
    def is_plain(value: object) -> TypeGuard[torch.Tensor]:
        return type(value) is torch.Tensor and value.layout == torch.strided

    def shapes_in(self, owner: torch.nn.Module) -> dict[str, object]:
        return {
            key: each.shape if isinstance(each, torch.Tensor) else len(each)
            for key, each in self.attributes(owner).items()
            if isinstance(each, torch.Tensor | list | dict | set)
        }

    def changed_number(self, owner: torch.nn.Module, key: str, first: float) -> list[float]:
        """A flag, and the value. Where a cache has grown, its numbers must start afresh with it."""
        now = getattr(owner, key, first)
        changed = type(now) in (bool, int, float) and now != first
        return [1, now] if changed and self.shapes_in(owner) == self.shapes[owner] else [0, 0]

    def lend(self) -> dict[str, torch.Tensor]:
        """As bytes, which suits any type, and the same tensors until the next call."""
        if self.lent:
            return self.lent
        rows = [self.changed_number(*each) for each in self.numbers]
        self.lent = {"(numbers)": torch.tensor(rows, dtype=torch.float64)}
        for name, (owner, key) in self.tensors.items():
            now = getattr(owner, key, None)
            if self.is_plain(now):
                copy = torch.empty(now.numel(), dtype=now.dtype).copy_(now.detach().flatten())
                self.lent[name] = copy.view(torch.uint8)
        self.originals = {name: each.clone() for name, each in self.lent.items()}
        return self.lent

    def take_back(self) -> None:
        lent, self.lent = self.lent, {}
        if lent and self.used and self.changes is None:
            self.changes = False
        for name, stored in lent.items():
            if torch.equal(stored, self.originals.pop(name)):
                continue
            self.changes = True
            if name in self.tensors:
                now = getattr(*self.tensors[name])
                setattr(*self.tensors[name], stored.view(now.dtype).view(now.shape).to(now.device))
                continue
            for (owner, key, first), (changed, value) in zip(
                self.numbers, stored.tolist(), strict=True
            ):
                exact = type(first)(value) if changed and value.is_integer() else value
                setattr(owner, key, exact if changed else first)
