"""A Triton config, and a reason for which the server refuses one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shapeir.findings import Finding
from shapeir.findings.triton import TRITON_LOAD
from shapeir.triton.parsing import UnknownField
from shapeir.triton.schema import CONFIG, NO_TYPE, Message

ANY = -1
"""A dim of any size."""


@dataclass(frozen=True)
class Entry:
    """An input or an output."""

    name: str = ""
    data_type: str = NO_TYPE
    dims: tuple[int, ...] = ()
    reshape: tuple[int, ...] | None = None
    optional: bool = False
    is_ragged: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The dims on the model's side, without the batch."""
        return self.dims if self.reshape is None else self.reshape


@dataclass(frozen=True)
class Config:
    """What describes the model, which Triton may complete, and the file that it came from."""

    max_batch_size: int = 0
    inputs: tuple[Entry, ...] = ()
    outputs: tuple[Entry, ...] = ()
    scheduler: str = ""  # `dynamic_batching` or `sequence_batching`, which both join requests
    controls: tuple[Entry, ...] = ()
    state_inputs: tuple[Entry, ...] = ()
    state_outputs: tuple[Entry, ...] = ()
    batch_inputs: tuple[Entry, ...] = ()
    batch_outputs: tuple[str, ...] = ()  # those that Triton cuts by another rule than axis 0
    fields: Message = field(default_factory=lambda: Message(CONFIG))  # all, as they were written
    unknown: tuple[UnknownField, ...] = ()
    has_bom: bool = False
    folder: Path | None = None  # the model's folder, if the file is in a model repository

    @property
    def server_inputs(self) -> tuple[Entry, ...]:
        """The inputs that Triton feeds."""
        return (*self.controls, *self.state_inputs, *self.batch_inputs)


def refusal(setting: str, fault: str, help: str | None = None) -> Finding:
    """Return the finding for a setting that stops the load, as a sentence of the two."""
    return TRITON_LOAD.at(None, f"{setting} {fault}", help=help, facts={"setting": setting})


def fits(sizes: Sequence[int], dims: Sequence[int]) -> bool:
    """Return whether a tensor of these sizes is one that `dims` admits."""
    return len(sizes) == len(dims) and all(dim in (ANY, size) for size, dim in zip(sizes, dims))
