"""Making the runs of each test, and saying what they show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from shapeir.commands.verify.agreement import IS_RANDOM, Agreement, Mismatch, varies
from shapeir.commands.verify.properties.experiments import Experiment, Plan, Subject, Test
from shapeir.commands.verify.properties.outcome import Outcome
from shapeir.commands.verify.properties.places import Places, Seen
from shapeir.commands.verify.sessions import RunError, Tensors
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.findings import Evidence, Finding, Severity

TESTS: Sequence[Test] = [
    # Each test of a property, in the order of the output.
]


class Runner:
    """Each test adds to `findings`."""

    def __init__(self, subject: Subject, tolerance: Tolerance) -> None:
        self._subject, self._inference = subject, subject.inference
        self._tolerance = tolerance.following(subject.inference)
        self._places = Places(subject.inference)
        self.findings: list[Finding] = []

    def outcomes(self) -> list[Outcome]:
        return [self._outcome(plan) for test in TESTS for plan in test(self._subject)]

    def _outcome(self, plan: Plan) -> Outcome:
        found, how = Agreement(), None
        for experiment in () if plan.reason else plan.experiments:
            how = experiment.how
            try:
                self._compare(experiment, found)
            except RunError as error:
                found.failed.append((experiment.trial, str(error)))
            if mismatch := found.mismatch:
                message = f"{plan.claim}: {how}{mismatch.where}, {mismatch.message}"
                severity = plan.severity or (Severity.ERROR if plan.is_named else None)
                evidence = Evidence(experiment.feeds, plan.keywords)
                self.findings.append(
                    plan.code.at(
                        None, message, help=plan.help, severity=severity, evidence=evidence
                    )
                )
                break
        return Outcome(plan.name, found, how, plan.guessed, plan.reason)

    def _compare(self, experiment: Experiment, found: Agreement) -> None:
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
            if (phrase := self._tolerance.difference(*parts)) is None:
                agreed = True
            elif varies(run, experiment.feeds, name, outputs):
                found.left_out[name] = IS_RANDOM
            else:
                message = f"output '{name}' {phrase}"
                found.mismatch = Mismatch(experiment.trial, message, output=name)
                return
        found.compared += [experiment.trial] if agreed else []

    def _comparable(self, outputs: Tensors, found: Agreement) -> Iterator[str]:
        for name, value in outputs.items():
            if self._inference.dependence.is_random(name):
                found.left_out[name] = IS_RANDOM
            elif not isinstance(value, np.ndarray):
                found.left_out[name] = "is not a tensor"
            elif name not in found.left_out:
                yield name
