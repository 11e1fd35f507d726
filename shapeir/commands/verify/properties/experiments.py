"""What a test of a property is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import NDArray

from shapeir.analysis.batch import Batch
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.agreement import Agreement
from shapeir.commands.verify.feeds import Feeder
from shapeir.commands.verify.properties.places import Seen
from shapeir.commands.verify.sessions import Run, Tensors
from shapeir.commands.verify.trials import Planner, Trial
from shapeir.findings import Code, Severity

Parts: TypeAlias = tuple[NDArray[Any], NDArray[Any]]
Select: TypeAlias = Callable[[Seen, Sequence[Seen]], Parts | None]


@dataclass(frozen=True)
class Subject:
    """The model under test, and what the user said about it."""

    inference: Inference
    batch: Batch
    planner: Planner
    feeder: Feeder
    run: Run  # the one loaded session
    given: Sequence[Trial] = ()  # the real inputs on which it runs
    mask: Sequence[str] = ()  # each as it was typed; a test raises `OptionError` for a bad one
    causal: Sequence[str] = ()
    state: Sequence[str] = ()


@dataclass(frozen=True)
class Experiment:
    """Two runs that must agree. The second may be several, such as rows or pieces."""

    trial: Trial  # the sizes of the first run
    feeds: Tensors  # of the first run, which a reproducer stores
    second: Callable[[Run], object]  # makes the other runs, by calling its argument for each
    # Takes one tensor in the first run and in each of the others. Returns the elements that must
    # be equal, or None if it cannot tell. It gets the outputs and, if they differ, all tensors.
    parts: Select
    how: str  # what sets the runs apart, as in "with 3 positions of padding"


@dataclass(frozen=True)
class Plan:
    """One line of the output. Its experiments run in order, until one breaks the property."""

    name: str  # such as "padding"
    code: Code
    claim: str = ""  # how the finding starts, as in "padding changes the result"
    experiments: Iterable[Experiment] = ()
    reason: str | None = None  # why the test does not apply
    guessed: str | None = None  # as in "the mask is 'attention_mask'"
    is_named: bool = False  # by an option: a break is an error, and so is a test that is not made
    severity: Severity | None = None  # of a break, whatever the options say
    help: str | None = None
    needs_pad_id: Collection[str] = ()  # a break at a node with one of these tensors shows nothing
    keywords: Mapping[str, Any] = field(default_factory=dict)  # make `verify` test it in a piece


@dataclass(frozen=True)
class Outcome:
    """What the runs of a plan have shown."""

    name: str
    agreement: Agreement
    how: str | None = None  # what set the last two runs apart
    guessed: str | None = None
    reason: str | None = None  # why it was not tested


Test: TypeAlias = Callable[[Subject], Iterable[Plan]]
