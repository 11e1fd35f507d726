"""The node at which a property first breaks for good."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.divergence.distance import is_quantised, relative_error
from shapeir.commands.verify.divergence.locating import Divergence, locate
from shapeir.commands.verify.divergence.pairing import Pair
from shapeir.commands.verify.divergence.wording import MOST_RELATED, earlier, gradual, share
from shapeir.commands.verify.properties.experiments import Parts, Select
from shapeir.commands.verify.properties.places import Places, Seen
from shapeir.commands.verify.recording import Observed, Recording, record
from shapeir.commands.verify.runtime import new_runtime
from shapeir.commands.verify.sessions import Tensors
from shapeir.findings import Culprit, Finding

_FEW_STEPS = 0.02
"""Rounding moves at most this share of a quantised tensor's elements, each by one step."""

_COARSE_LEVELS = (2, 3, 4)  # float16, bfloat16 and int8


@dataclass(frozen=True)
class Break:
    """Where the runs of one model part."""

    divergence: Divergence | None
    is_from_rounding: bool = False  # it starts with a few values that fall on another step

    def starts_at(self, tensors: Collection[str]) -> bool:
        """Return whether the node at which the runs part reads or writes one of some tensors."""
        start = self.divergence.start if self.divergence else None
        return bool(start and any(t in tensors for t in (*start.node.inputs, *start.node.outputs)))

    def placed(self, finding: Finding) -> Finding:
        """Return a finding about an output, moved to the node where the difference starts."""
        if (divergence := self.divergence) is None:
            return finding
        if start := divergence.start:
            nodes, pair = [start.node, *divergence.nodes], start.pair
            effect = f"differs by {share(pair.error)}" if np.isfinite(pair.error) else "differs"
            cause = f"'{pair.ours.tensor}' {effect} between the runs; before it, "
            cause += earlier(start.before)
        else:
            nodes, cause = [*divergence.nodes], gradual(divergence)
        first, *rest = dict.fromkeys(node.key for node in nodes)
        moved = replace(finding, node=first, related=(*rest[:MOST_RELATED],), cause=cause)
        return replace(moved, stands_for=(finding,), culprits=(Culprit(first),) if start else ())


def find_break(
    inference: Inference, places: Places, runs: Sequence[Tensors], select: Select, output: str
) -> Break:
    """Record the model on the feeds of each of the `runs`, and see where `output` goes wrong."""
    with ExitStack() as stack:
        runtime = stack.enter_context(new_runtime())
        recordings = [stack.enter_context(record(inference, feeds, runtime)) for feeds in runs]
        flow = Dataflow(recordings[0], inference, output)
        pairs: dict[Observed, Pair] = {}
        is_from_rounding = None
        for entries in _twins(flow, recordings):
            first, *rest = (
                Seen(entry.tensor, recording.array(entry), feeds, places)
                for entry, recording, feeds in zip(entries, recordings, runs)
            )
            parts, entry = select(first, rest), entries[0]
            if parts is None or not (parts[0].size or parts[1].size):
                continue
            pairs[entry] = Pair(entry, entry, error := relative_error(*parts))
            if error and is_from_rounding is None and is_quantised(entry.dtype):
                node = flow.node(entry)  # with more outputs, it chooses its own scale
                is_from_rounding = bool(node and len(node.outputs) == 1 and _is_a_step_off(parts))
        divergence = locate(flow, flow, pairs, is_one_model=True)
        return Break(divergence, bool(is_from_rounding) or _rounds_inside(divergence))


def _rounds_inside(divergence: Divergence | None) -> bool:
    """Return whether the runs part at a kernel that rounds its float input, block by block."""
    start = divergence.start if divergence else None
    return bool(start and start.node.attributes.get("accuracy_level") in _COARSE_LEVELS)


def _twins(flow: Dataflow, recordings: Sequence[Recording]) -> Iterator[list[Observed]]:
    """Yield each computed tensor in all the runs, unless they make it a different number of times.

    Sizes are left out: they are meant to differ, and do harm only once they become data.
    """
    indexes = [{(entry.tensor, entry.trips): entry for entry in run} for run in recordings]
    counts = [Counter(entry.tensor for entry in run) for run in recordings]
    for entry in flow.computed:
        twins = [index[key] for index in indexes if (key := (entry.tensor, entry.trips)) in index]
        is_in_step = len({count[entry.tensor] for count in counts}) == 1
        if not (flow.operator(entry) and is_in_step and len(twins) == len(recordings)):
            continue
        is_fixed = len(entry.shape) <= 1 and len({twin.shape for twin in twins}) == 1
        if flow.is_from_data(entry) or entry.dtype.kind == "f" or not is_fixed:
            yield twins


def _is_a_step_off(parts: Parts) -> bool:
    if parts[0].shape != parts[1].shape:
        return False
    steps = abs(parts[0].astype(np.int64) - parts[1].astype(np.int64))
    return bool(steps.max() <= 1 and steps.sum() <= max(1, _FEW_STEPS * steps.size))
