"""Making the runs of each test, and saying what they show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.commands.verify.agreement import (
    IS_DISCRETE,
    IS_RANDOM,
    IS_SIZE,
    Agreement,
    Mismatch,
    holds_sizes,
    varies,
)
from shapeir.commands.verify.closeness import is_rounding_noise
from shapeir.commands.verify.divergence.distance import relative_error
from shapeir.commands.verify.divergence.wording import share
from shapeir.commands.verify.properties.breaks import Break, find_break
from shapeir.commands.verify.properties.causality import causality
from shapeir.commands.verify.properties.experiments import (
    Experiment,
    Outcome,
    Parts,
    Plan,
    Subject,
    Test,
)
from shapeir.commands.verify.properties.padding import padding
from shapeir.commands.verify.properties.places import Places, Seen
from shapeir.commands.verify.properties.state import state_plans
from shapeir.commands.verify.quantisation import expected_noise, noise_limit
from shapeir.commands.verify.runtime import RunError
from shapeir.commands.verify.sessions import Tensors
from shapeir.commands.verify.tolerance import Tolerance, output_dtypes
from shapeir.findings import Evidence, Finding, Severity
from shapeir.findings.runs import NOT_VERIFIED
from shapeir.wording import listed

TESTS: Sequence[Test] = (padding, causality, state_plans)
"""In the order of the output."""


class Runner:
    """Each test adds to `findings`."""

    def __init__(self, subject: Subject, tolerance: Tolerance) -> None:
        self._subject, self._inference = subject, subject.inference
        dtypes = output_dtypes(subject.inference)
        self._tolerances = {name: tolerance.allowing(dtypes[name]) for name in dtypes}
        self._places = Places(subject.inference)
        self._amplifies_rounding = False  # once that is seen, noise needs no further recording
        self.findings: list[Finding] = []

    def outcomes(self) -> list[Outcome]:
        return [self._outcome(plan) for test in TESTS for plan in test(self._subject)]

    def _outcome(self, plan: Plan) -> Outcome:
        found, how = Agreement(), None
        for experiment in () if plan.reason else plan.experiments:
            try:
                broken = self._compare(plan, experiment, found)
            except RunError as error:
                found.failed.append((experiment.trial, str(error)))
                continue
            how = experiment.how
            if broken:
                self.findings.append(broken.placed(_finding(plan, experiment, found)))
                break
        reason = plan.reason or (_why_undecided(found) if found.agrees is None else None)
        if reason and plan.is_named and plan.severity is None:
            message = f"{plan.name} was not tested: {reason}"
            facts = {"property": plan.name}
            self.findings.append(
                NOT_VERIFIED.at(None, message, severity=Severity.ERROR, facts=facts)
            )
        return Outcome(plan.name, found, how, plan.guessed, reason)

    def _compare(self, plan: Plan, experiment: Experiment, found: Agreement) -> Break | None:
        """Make the runs of an experiment, and add to `found` what their outputs show."""
        run, runs = self._subject.run, list[tuple[Tensors, Tensors]]()

        def noted(feeds: Tensors) -> Tensors:
            runs.append((dict(feeds), run(feeds)))
            return runs[-1][1]

        outputs, agreed = noted(experiment.feeds), False
        experiment.second(noted)
        for name in self._comparable(outputs, found):
            first, *rest = (Seen(name, got[name], fed, self._places, True) for fed, got in runs)
            if (parts := experiment.parts(first, rest)) is None:
                continue
            if (effect := self._effect(name, *parts)) is None:
                agreed |= bool(parts[0].size)
                continue
            if self._amplifies_rounding and self._is_noise(name, parts):
                agreed = True
                continue
            if holds_sizes(self._inference, name):
                found.left_out[name] = IS_SIZE
                continue
            if varies(run, experiment.feeds, name, outputs):
                found.left_out[name] = IS_RANDOM
                continue
            feeds = [fed for fed, _ in runs]
            broken = find_break(self._inference, self._places, feeds, experiment.parts, name)
            if broken.is_from_rounding and self._is_noise(name, parts):
                agreed = self._amplifies_rounding = True
                continue
            if broken.starts_at(plan.needs_pad_id):
                found.left_out[name] = "is pooled by token id, and the pad id is not known"
                continue
            found.mismatch = Mismatch(experiment.trial, f"output '{name}' {effect}", output=name)
            return broken
        found.compared += [experiment.trial] if agreed else []
        if outputs.keys() <= found.left_out.keys():  # earlier runs agreed by chance
            found.compared.clear()
        return None

    def _comparable(self, outputs: Tensors, found: Agreement) -> Iterator[str]:
        for name, value in outputs.items():
            if self._inference.dependence.is_random(name):
                found.left_out[name] = IS_RANDOM
            elif not isinstance(value, np.ndarray):
                found.left_out[name] = "is not a tensor"
            elif self._tolerances[name].is_coarse and value.dtype.kind != "f":
                found.left_out[name] = IS_DISCRETE
            elif name not in found.left_out:
                yield name

    def _effect(self, name: str, actual: NDArray[Any], expected: NDArray[Any]) -> str | None:
        """Return how far two parts of an output differ, or None if rounding explains it."""
        tolerance = self._tolerances[name]
        phrase = tolerance.difference(actual, expected)
        if phrase is None or actual.shape != expected.shape:
            return phrase and f"has {actual.size:,} elements that should be {expected.size:,}"
        if actual.dtype.kind != "f":
            return f"differs in {np.sum(actual != expected):,} of {actual.size:,} elements"
        error = relative_error(actual, expected)
        if not tolerance.is_given and (
            error <= tolerance.least or is_rounding_noise(actual, expected, tolerance.least)
        ):
            return None
        if not np.isfinite(error):
            return "has NaN or inf in other places"
        both = np.isfinite(actual) & np.isfinite(expected)
        largest = abs(actual[both].astype(np.float64) - expected[both]).max(initial=0)
        return f"differs by {share(error)}, and by up to {largest:.3g} in one element"

    @cached_property
    def _noise(self) -> dict[str, float]:
        return expected_noise(self._inference)

    def _is_noise(self, name: str, parts: Parts) -> bool:
        limit = noise_limit(self._noise.get(name, 0))
        return not self._tolerances[name].is_given and relative_error(*parts) <= limit


def _finding(plan: Plan, experiment: Experiment, found: Agreement) -> Finding:
    assert found.mismatch
    message = f"{plan.claim}: {experiment.how}{found.mismatch.where}, {found.mismatch.message}"
    return plan.code.at(
        None,
        message,
        help=plan.help,
        severity=plan.severity or (Severity.ERROR if plan.is_named else None),
        facts={"property": plan.name},
        evidence=Evidence(experiment.feeds, plan.keywords, needs_sources=True),
    )


def _why_undecided(found: Agreement) -> str:
    reasons = [f"the run{trial.where} failed: {error}" for trial, error in found.failed[:1]]
    reasons += (f"'{name}' {reason}" for name, reason in found.left_out.items())
    return listed(reasons or ["no sizes were found at which an output can be compared"], most=3)
