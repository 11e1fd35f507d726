"""The parts of a Triton config that describe the model. Fields have the names that Triton uses."""

from collections.abc import Sequence
from dataclasses import dataclass

from shapeir.tensor import DType

ANY = -1
"""A dim of any size."""

DATA_TYPES = {
    DType.BOOL: "TYPE_BOOL",
    DType.UINT8: "TYPE_UINT8",
    DType.UINT16: "TYPE_UINT16",
    DType.UINT32: "TYPE_UINT32",
    DType.UINT64: "TYPE_UINT64",
    DType.INT8: "TYPE_INT8",
    DType.INT16: "TYPE_INT16",
    DType.INT32: "TYPE_INT32",
    DType.INT64: "TYPE_INT64",
    DType.FLOAT16: "TYPE_FP16",
    DType.FLOAT: "TYPE_FP32",
    DType.DOUBLE: "TYPE_FP64",
    DType.STRING: "TYPE_STRING",
    DType.BFLOAT16: "TYPE_BF16",
}
"""In the order of Triton's enum, which numbers them from 1."""


@dataclass(frozen=True)
class Entry:
    """An input or an output."""

    name: str = ""
    data_type: str = ""
    dims: tuple[int, ...] = ()
    reshape: tuple[int, ...] | None = None
    optional: bool = False
    allow_ragged_batch: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The dims on the model's side, without the batch."""
        return self.dims if self.reshape is None else self.reshape


@dataclass(frozen=True)
class Config:
    backend: str = ""
    platform: str = ""
    max_batch_size: int = 0
    inputs: tuple[Entry, ...] = ()
    outputs: tuple[Entry, ...] = ()
    scheduler: str = ""  # `dynamic_batching` or `sequence_batching`, which both join requests
    server_inputs: tuple[Entry, ...] = ()  # controls, states and batch inputs, which Triton feeds
    state_outputs: tuple[Entry, ...] = ()
    batch_outputs: tuple[str, ...] = ()  # those that Triton cuts by another rule than axis 0
    misspelt: tuple[tuple[str, str], ...] = ()  # each an unknown field, and the one it resembles


def spelt(dims: Sequence[int]) -> str:
    """Return dims as a config writes them."""
    return f"[{', '.join(map(str, dims))}]"
