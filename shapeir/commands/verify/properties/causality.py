"""A position does not change when later ones do."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shapeir.commands.verify.properties.contrasts import with_other_values, with_working_marks
from shapeir.commands.verify.properties.experiments import Experiment, Plan, Subject
from shapeir.commands.verify.properties.timelines import (
    Timeline,
    caches,
    data_axes,
    masks_of,
    partner,
)
from shapeir.commands.verify.properties.triangles import causal_queries
from shapeir.dims import Dim, Symbol
from shapeir.errors import OptionError
from shapeir.findings.runs import FUTURE_LEAK
from shapeir.wording import suggestion

_LENGTHS = (13, 38)
_CAUSAL_MASK = re.compile("causal|tgt|subsequent|ahead", re.IGNORECASE)
_HELP = (
    "mask the later positions at this node, or pad a convolution on the left only; "
    "if the model is meant to look ahead, use --ignore future-leak"
)


def causality(subject: Subject) -> Iterator[Plan]:
    """Yield a test for each sequence that should be causal."""
    plan = Plan("causality", FUTURE_LEAK, "a position sees later ones", help=_HELP)
    found = causal_sequences(subject)
    if not found:
        reason = "the model has no cache and no causal mask (name a dim with --causal)"
        yield replace(plan, reason=reason)
    for line, sign in found:
        name = f"causality along {line.label}" if len(found) > 1 else plan.name
        yield replace(
            plan,
            name=name,
            experiments=_experiments(line),
            reason=None if line.trials(_LENGTHS) else "the model takes one position at a time",
            guessed=sign and f"{line.label} is causal, as {sign}",
            is_named=sign is None,
            keywords={} if sign else {"causal": ["{}:{}".format(*line.lead)]},
        )


def causal_sequences(subject: Subject) -> list[tuple[Timeline, str | None]]:
    """Return each sequence that should be causal, with the sign of it unless it was named."""
    if subject.causal:
        return [(_named(subject, text), None) for text in dict.fromkeys(subject.causal)]
    found: dict[Dim, tuple[Timeline, str | None]] = {}
    for line, sign in _guessed(subject):
        found.setdefault(line.dim, (line, sign))
    return [*found.values()]


def _guessed(subject: Subject) -> Iterator[tuple[Timeline, str]]:
    masks, dims = masks_of(subject), subject.inference.axis_flow.dims
    axes, growing = data_axes(subject, masks), caches(subject.inference).values()
    for name, axis in axes:
        if dims(name)[axis] in growing:
            yield Timeline(subject, (name, axis), masks, True), "the model has a cache"
    for mask in masks:
        if mask.has_queries and _CAUSAL_MASK.search(mask.name) and (lead := partner(subject, mask)):
            yield Timeline(subject, lead, masks, True), f"the model takes '{mask.name}'"
    for node, leads in () if growing else causal_queries(subject, masks):
        line = Timeline(subject, leads[0], masks, True, only=[name for name, _ in leads])
        yield line, f"'{node.key}' applies a causal mask"


def _named(subject: Subject, text: str) -> Timeline:
    masks, inference = masks_of(subject), subject.inference
    dims = inference.axis_flow.dims
    axes = {f"{name}:{at}": (name, at) for name, at in data_axes(subject, masks)}
    by_dim = {dims(n)[at]: (n, at) for n, at in reversed(axes.values())}
    names = {dim.name: axis for dim, axis in by_dim.items() if isinstance(dim, Symbol)}
    names |= {name: by_dim[dim] for name, dim in inference.dims.items() if dim in by_dim}
    if text in names:
        return Timeline(subject, names[text], masks, True)
    if text in axes:
        return Timeline(subject, axes[text], masks, True, only=[axes[text][0]])
    raise OptionError(
        f"--causal: '{text}' is no dim of a sequence, and no INPUT:AXIS: "
        + suggestion(text, [*names, *axes])
    )


def _experiments(line: Timeline) -> Iterator[Experiment]:
    """Change the second half, and then what only a short reach or a small window would see."""
    line = with_working_marks(line, is_padding=False)
    for index, trial in enumerate(line.trials(_LENGTHS)):
        past, length = line.extent(trial)
        for cut in dict.fromkeys((length // 2, length - 1, 1)[: 1 if index else None]):
            kept = np.arange(past + length) < past + cut
            how = f"with other values from position {cut} on"
            yield from with_other_values(line, trial, kept, how, is_padding=False)
