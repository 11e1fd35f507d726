"""Leaving a module as it was found, whatever its `forward` changes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any

import torch


@contextmanager
def state_kept(module: torch.nn.Module) -> Iterator[None]:
    """Undo all changes to the modes, hooks, buffers and attributes of a module and its parts."""
    parts = [*module.modules()]
    attributes = [value for part in parts for value in vars(part).values()]
    containers = [*map(vars, parts), *(a for a in attributes if isinstance(a, dict | list | set))]
    held = (value for c in containers for value in (c.values() if isinstance(c, dict) else c))
    tensors = [t for t in held if torch.is_tensor(t) and not isinstance(t, torch.nn.Parameter)]
    with values_kept({*tensors, *module.buffers()}), ExitStack() as undo:
        for part in parts:  # a scripted module keeps its mode outside its attributes
            undo.callback(setattr, part, "training", part.training)
        for container in containers:
            undo.callback(_refill, container, copy(container))
        yield


@contextmanager
def values_kept(tensors: Iterable[torch.Tensor]) -> Iterator[None]:
    """Undo what is written to some tensors. The copies take no memory on a GPU."""
    dense = (t for t in tensors if t.layout is torch.strided and not t.is_meta)
    copies = [(tensor, tensor.detach().to("cpu", copy=True)) for tensor in dense]
    try:
        yield
    finally:
        for tensor, saved in copies:
            if tensor.shape != saved.shape:
                tensor.data = saved.to(tensor.device)
            elif not torch.equal(_bytes(tensor), _bytes(saved)):
                tensor.data.copy_(saved)


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    """Unlike its values, a tensor's bytes equal themselves if it holds NaN."""
    values = tensor.detach().cpu()
    return values.flatten().contiguous().view(torch.uint8) if values.is_floating_point() else values


def _refill(container: Any, saved: Any) -> None:
    if isinstance(container, list):
        container[:] = saved
    elif len(container) != len(saved) or any(
        a is not b for a, b in zip(_all(container), _all(saved))
    ):
        container.clear()
        container.update(saved)


def _all(container: Any) -> list[Any]:
    return [*container, *(container.values() if isinstance(container, dict) else ())]
