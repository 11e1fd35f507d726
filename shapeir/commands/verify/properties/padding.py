"""A row gives the same result, however much padding it has and whatever that holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shapeir.analysis.masks import Marks, Mask
from shapeir.commands.verify.properties.causality import causal_sequences
from shapeir.commands.verify.properties.contrasts import (
    with_other_values,
    with_working_marks,
    without_padding,
)
from shapeir.commands.verify.properties.experiments import Experiment, Plan, Subject
from shapeir.commands.verify.properties.timelines import Flags, Timeline, masks_of, partner
from shapeir.commands.verify.trials import Trial
from shapeir.dims import symbols_of
from shapeir.findings import Severity
from shapeir.findings.runs import PADDING_LEAK
from shapeir.inference.control import closure
from shapeir.tensor import DType, TensorShape
from shapeir.wording import counted

_LENGTHS = (12, 37)
"""An odd and an even number of positions are real, which matters to a node with a stride."""

_PAST = 7

_INDICES = (DType.INT64, DType.INT32, DType.BOOL)

_HELP = (
    "apply the mask at this node; if the leak is by design, as with a convolution or dynamic "
    "quantisation, run one row at a time or batch rows of one length"
)
_HELP_ON_THE_LEFT = (
    "make this node follow the mask and the position ids; until then, generate one row at a time "
    "or batch prompts of one length"
)
_HELP_WITHOUT_POSITIONS = (
    "the model takes no position ids, so it probably counts the padding as positions: export it "
    "with position_ids, or generate one row at a time, or batch prompts of one length"
)


def padding(subject: Subject) -> Iterator[Plan]:
    """Yield a test for each padded sequence, and one more for each that is causal."""
    masks, plan = masks_of(subject), Plan("padding", PADDING_LEAK, "padding changes the result")
    chosen = [mask for mask in masks if mask.name in subject.mask or _has_rows(subject, mask)]
    chosen = [mask for mask in chosen if mask.name in subject.mask or not subject.mask]
    if not chosen:
        yield replace(plan, reason="no input is a mask or lengths (name one with --mask)")
    causal = [line.dim for line, _ in causal_sequences(subject)] if chosen else []
    plan, tested = replace(plan, is_named=bool(subject.mask)), set()
    for mask in chosen:
        if (lead := partner(subject, mask)) is None:
            yield replace(plan, reason=f"no input has the positions of '{mask.name}'")
        elif lead not in tested:
            tested.add(lead)
            line = Timeline(subject, lead, masks)
            line = with_working_marks(replace(line, is_causal=line.dim in causal), is_padding=True)
            used = next(own for own in line.masks if own.name == mask.name)
            named = f" in '{mask.name}'" if len(chosen) > 1 else ""
            yield from _plans(line, used, replace(plan, name=plan.name + named))


def _has_rows(subject: Subject, mask: Mask) -> bool:
    """Return False for a mask of queries by keys that all rows share."""
    dims = subject.inference.axis_flow.dims(mask.name)
    is_shared = len(dims) == 2 or (dims[:1] == (1,) and subject.batch.dim is not None)
    return not (mask.has_queries and is_shared)


def _plans(line: Timeline, mask: Mask, plan: Plan) -> Iterator[Plan]:
    guessed = None if plan.is_named else f"'{mask.name}' is {mask.marks.value}"
    plan = replace(plan, keywords={"mask": [mask.name]} if plan.is_named else {})
    plan = replace(plan, needs_pad_id=_pooled_ids(line))
    trials = line.trials(_LENGTHS)
    if trials or not line.caches:
        yield replace(plan, experiments=_on_the_right(line, trials), guessed=guessed, help=_HELP)
    if line.is_causal and all(own.marks is not Marks.LENGTHS for own in line.own_masks):
        yield replace(
            plan,
            name=f"left {plan.name}",
            claim="padding on the left changes the result",
            experiments=_on_the_left(line, trials),
            guessed=None if trials else guessed,
            severity=None if line.positions else Severity.INFO,
            help=_HELP_ON_THE_LEFT if line.positions else _HELP_WITHOUT_POSITIONS,
        )


def _pooled_ids(line: Timeline) -> set[str]:
    """Return what is computed from the ids of a whole row, such as the place of its last token.

    That is right only if the padding holds the tokenizer's pad id.
    """
    inference = line.subject.inference

    def is_index(name: str) -> bool:
        kind = inference.value(name).type
        return isinstance(kind, TensorShape) and kind.dtype in _INDICES

    def onward(name: str) -> Iterator[str]:
        for node in inference.graph.readers(name):
            if node.is_operator and name in (node.reads[at] for at in inference.data_slots(node)):
                others = (other for other in node.inputs if other and other != name)
                if all(is_index(other) or not line.dims(other) for other in others):  # no table
                    yield from filter(None, node.outputs)

    def has_positions(name: str) -> bool:
        if isinstance(length := line.dim, int):
            return any(isinstance(dim, int) and dim >= length for dim in line.dims(name))
        return not line.own_dims.isdisjoint(symbols_of(*line.dims(name)))

    ids = [name for name in line.lead[:1] if is_index(name)]
    return {name for name in closure(ids, onward) if not has_positions(name)}


def _on_the_right(line: Timeline, trials: Sequence[Trial]) -> Iterator[Experiment]:
    for trial in trials:
        past, length = line.extent(trial)
        yield from _padded(line, trial, np.arange(past + length) < past + _real(line, length))


def _on_the_left(line: Timeline, trials: Sequence[Trial]) -> Iterator[Experiment]:
    for trial in trials[:1]:
        past, length = line.extent(trial)
        if not past:
            yield from _padded(line, trial, np.arange(length) >= length - _real(line, length))
    # In each later step of generation, the padding is in the cache.
    step = line.trial(1, _PAST) if line.caches else None
    if step and all(mask.dim != line.dim for mask in line.own_masks):
        past, length = line.extent(step)
        yield from _padded(line, step, np.arange(past + length) >= past // 2, " in the cache")


def _real(line: Timeline, length: int) -> int:
    """Return about half of a length: if it can be, a number of positions that the model takes."""
    half = max(1, (length - 1) // 2)
    working = line.extent(trial)[1] if (trial := line.trial(half)) else half
    return working if 0 < working < length else half


def _padded(line: Timeline, trial: Trial, real: Flags, place: str = "") -> Iterator[Experiment]:
    """Yield the row beside itself with other padding, and beside itself with none."""
    if not real.all():
        amount = f"{counted(int((~real).sum()), 'position')} of padding{place}"
        yield from with_other_values(line, trial, real, f"with other values in {amount}")
        yield from filter(None, [without_padding(line, trial, real, f"with {amount}")])
