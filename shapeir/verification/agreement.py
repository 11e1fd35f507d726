"""Running a model beside something that should give the same outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from shapeir.analysis.shapes import Inference
from shapeir.inference import Trait
from shapeir.verification.feeds import Feeder
from shapeir.verification.sessions import Run, RunError, Tensors
from shapeir.verification.tolerance import Tolerance
from shapeir.verification.trials import Trial
from shapeir.verification.variety import feeds_to_compare

_REPEATS = 6
"""An output that differs is computed this many times more, to see whether it is random."""

IS_RANDOM = "is random"


class NotComparableError(Exception):
    """An output cannot be compared. The message says why, and follows the output's name."""


@dataclass(frozen=True)
class Mismatch:
    trial: Trial
    message: str


@dataclass(frozen=True)
class Agreement:
    compared: Sequence[Trial] = ()  # those in which some outputs were compared, and agreed
    mismatch: Mismatch | None = None  # the first
    failed: Sequence[tuple[Trial, str]] = ()  # those that the reference could not run, and why
    left_out: Mapping[str, str] = field(default_factory=dict)  # outputs, and why
    failure: Mismatch | None = None  # the first trial that only the model could not run

    @property
    def agrees(self) -> bool | None:
        """False if an output differs or only the model fails, and None if nothing was compared."""
        return False if self.mismatch or self.failure else True if self.compared else None


def compare(
    inference: Inference,
    run: Run,
    reference: Run,
    trials: Iterable[Trial],
    difference: Callable[[str, Any, Any], str | None],
    varied: bool = True,
) -> Agreement:
    """Compare the model of `inference`, which `run` runs, with each output of `reference`.

    `difference` takes an output's name and both values. It may raise `NotComparableError`.
    """
    feeder, left_out = Feeder(inference), dict.fromkeys(random_outputs(inference), IS_RANDOM)
    compared: list[Trial] = []
    failed: list[tuple[Trial, str]] = []
    failure = None
    for trial in trials:
        agreed = False
        all_feeds = feeds_to_compare(inference, feeder, trial)
        for is_varied, feeds in enumerate(islice(all_feeds, None if varied else 1)):
            # Varied feeds may be invalid, so it means nothing if they fail.
            try:
                expected = reference(feeds)
            except RunError as error:
                failed += [] if is_varied else [(trial, str(error))]
                break
            try:
                actual = run(feeds)
            except RunError as error:
                failure = failure or (None if is_varied else Mismatch(trial, str(error)))
                break
            for name in (name for name in expected if name not in left_out):
                try:
                    phrase = (
                        difference(name, actual[name], expected[name])
                        if name in actual
                        else "is missing from the model"
                    )
                except NotComparableError as reason:
                    left_out[name] = str(reason)
                    continue
                if phrase is None:
                    agreed = True
                elif name in actual and _is_random(run, feeds, name, actual[name]):
                    left_out[name] = IS_RANDOM
                else:
                    mismatch = Mismatch(trial, f"output '{name}' {phrase}")
                    return Agreement(compared, mismatch, failed, left_out, failure)
        compared += [trial] if agreed else []
    if left_out.keys() >= {*inference.graph.main.outputs}:
        compared = []
    return Agreement(compared, None, failed, left_out, failure)


def random_outputs(inference: Inference) -> list[str]:
    """Return the outputs that are computed from a random operator."""
    graph = inference.graph
    nodes = (node for node in graph.operators() if node not in inference.never_run)
    waiting = [node for node in nodes if Trait.RANDOM in inference.traits(node)]
    reached: set[str] = set()
    while waiting:
        for name in {*waiting.pop().outputs} - reached - {""}:
            reached.add(name)
            waiting += graph.readers(name)
    return [name for name in graph.main.outputs if name in reached]


def _is_random(run: Run, feeds: Tensors, name: str, first: Any) -> bool:
    """Return whether an output changes by itself, as after a Dropout in training mode."""
    try:
        return any(Tolerance().difference(run(feeds)[name], first) for _ in range(_REPEATS))
    except RunError:
        return True
