"""For each error or broken property, a small model that was seen to give the same finding."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from shapeir.analysis.shapes import Inference
from shapeir.commands.extract.drafts import (
    Draft,
    RecordedRun,
    at_example_sizes,
    at_sizes,
    without_run,
)
from shapeir.commands.extract.folder import Folder, Keywords, Staged
from shapeir.commands.extract.reference import Reference
from shapeir.commands.extract.search import smallest, way_to, with_sources
from shapeir.errors import OptionError, ShapeirError
from shapeir.files import ModelFile, read_model
from shapeir.files.packing import DamagedWeightError
from shapeir.findings import Finding, Reproducer, Severity
from shapeir.findings.inputs import INPUT_SIZE
from shapeir.findings.runs import OUTPUTS_DIFFER, RUN_FAILED
from shapeir.graph import Node
from shapeir.graph.nodes import INPUT
from shapeir.session.calls import analyse
from shapeir.session.gate import Judged, Verdict
from shapeir.session.many_models import Job
from shapeir.session.options import Options
from shapeir.session.report import Report
from shapeir.session.settings import plugins_in

_CUTS_OF_A_CHECK, _CUTS_OF_A_RUN = 40, 6
"""How many attempts may go into shrinking a piece. A run takes about a second."""

_CARRIED = ("plugin", "passes", "skip", "target", "layout", "engine", "budget", "weights", "ignore")
"""The options that a piece may need, and that mean the same for any model."""

_Drafter = Callable[[list[Node]], Draft | None]


@dataclass(frozen=True)
class Runs:
    """How `verify` was called, so that it can be called on a piece."""

    verify: Callable[..., Judged]
    keywords: Keywords
    reference: Inference | None = None


@dataclass(frozen=True)
class ReproducingJob(Job):
    """A check that also writes reproducers."""

    folder: Folder

    def finish(self, report: Report) -> None:
        report.verdict = with_reproducers(report.verdict, report, self.options, self.folder)


def with_reproducers(
    verdict: Verdict, report: Report, options: Options, folder: Folder, runs: Runs | None = None
) -> Verdict:
    """Write the reproducers of a verdict, and return it with each on its finding."""

    without_runs = {(finding.code, finding.node) for finding in report.findings}

    def reproduced(finding: Finding) -> Finding:
        code = report.gate.codes.get(finding.code)
        is_property = bool(code and code.is_property)
        is_fault = finding.severity is Severity.ERROR and not report.gate.is_unchecked(finding)
        if not (is_fault or is_property):
            return finding
        is_static = finding.sizes or (finding.code, finding.node) in without_runs
        needs_run = finding.evidence or not is_static
        search = _Search(finding, is_property, report, options, folder, runs if needs_run else None)
        try:
            return replace(finding, reproducer=search.run())
        except DamagedWeightError as error:
            return replace(finding, reproducer=Reproducer(reason=str(error)))

    done = {id(finding): reproduced(finding) for finding in verdict.findings}
    failures = [done[id(finding)] for finding in verdict.failures]
    return replace(verdict, findings=[done[id(f)] for f in verdict.findings], failures=failures)


@dataclass
class _Search:
    finding: Finding
    is_property: bool
    report: Report
    options: Options
    folder: Folder
    runs: Runs | None

    @property
    def _reference(self) -> Inference | None:
        is_comparison = self.finding.code == OUTPUTS_DIFFER.name
        return self.runs.reference if self.runs and is_comparison else None

    def run(self) -> Reproducer:
        evidence = self.finding.evidence
        has_reference = self._reference or (evidence and "runtime" in evidence.keywords)
        if self.finding.code == OUTPUTS_DIFFER.name and not has_reference:
            return Reproducer(reason="the reference is not an ONNX model, so it cannot be cut")
        seeds, cuts = self._seeds(), _CUTS_OF_A_RUN if self.runs else _CUTS_OF_A_CHECK
        if evidence and evidence.needs_sources:
            cuts = 0  # the seeds are most of the piece, and cannot be cut
        with ExitStack() as stack:
            attempt = partial(self._attempt, self._drafters(seeds, stack))
            draft = smallest(self.report.graph, seeds, attempt, cuts)
        if draft is None:
            return Reproducer(reason="no piece of the model gave this finding again")
        keywords = dict(self._keywords(draft))
        for name in [*keywords]:
            fewer = {other: value for other, value in keywords.items() if other != name}
            keywords = fewer if self._shows(draft, fewer) else keywords
        with self._staged(draft) as staged:
            if self.runs or self._is_among(_check(read_model(staged.model), keywords)):
                return staged.publish("verify" if self.runs else "check", keywords)
        return Reproducer(reason="the piece did not give this finding once it was written")

    def _seeds(self) -> list[Node]:
        """Return the nodes that every piece has."""
        graph, evidence = self.report.graph, self.finding.evidence
        if (node := graph.by_key.get(self.finding.node or "")) is None:
            return []
        seeds = [] if node.op_type == INPUT else [node]
        if not node.is_operator:  # an input or a weight shows its fault only where it is read
            seeds += [reader for name in node.outputs for reader in graph.readers(name)][:1]
        seeds = [*dict.fromkeys(seed.outermost for seed in seeds)]
        if evidence and evidence.counterparts:
            return way_to(graph, seeds, evidence.counterparts)
        if evidence and evidence.needs_sources:
            return with_sources(graph, seeds)
        return seeds

    def _drafters(self, seeds: Sequence[Node], stack: ExitStack) -> list[_Drafter]:
        """Return the ways to make a piece that may show the finding, the best first."""
        inference, evidence = self.report.inference, self.finding.evidence
        if evidence is None:
            analyses, failing = self.report.passes.analyses, dict(self.finding.sizes)
            given = at_sizes(analyses, failing, self.report.batch.dim if self.is_property else None)
            example = None if self.is_property else at_example_sizes(analyses, failing, seeds)
            return [partial(without_run, found) for found in (given, example) if found]
        if self.is_property:  # it is about dims, which must keep their names
            inference = inference.replay(inference.sizes.unpinned())
        ours = stack.enter_context(closing(RecordedRun(inference, evidence.feeds)))
        if not (other := self._reference):
            return [partial(ours.draft, is_static=not self.is_property)]
        from shapeir.commands.verify.outputs import output_names
        from shapeir.commands.verify.reference import converted_feeds

        theirs = RecordedRun(other, converted_feeds(evidence.feeds, other))
        ends = output_names(inference, other) | dict(evidence.counterparts)
        return [Reference(ours, stack.enter_context(closing(theirs)), ends).draft]

    def _attempt(self, drafters: Sequence[_Drafter], nodes: list[Node]) -> Draft | None:
        drafts = filter(None, (drafter(nodes) for drafter in drafters))
        return next((d for d in drafts if self._shows(d, dict(self._keywords(d)))), None)

    def _keywords(self, draft: Draft) -> Iterator[tuple[str, Any]]:
        """Yield all the options that may bear on a piece."""
        for name in _CARRIED:
            given = getattr(self.options, name)
            if isinstance(given, str | int):
                yield from [(name, given)] if given else ()
            elif texts := [
                os.fspath(v) for v in plugins_in(given) if isinstance(v, str | os.PathLike)
            ]:
                yield name, texts
        inputs = {value.name: value.type for value in draft.model.proto.graph.input}
        sizes = self.report.inference.sizes
        values = {name: ",".join(map(str, numbers)) for name, numbers in sizes.values.items()}
        values |= {name: f"{low}..{high}" for name, (low, high) in sizes.value_ranges.items()}
        if texts := [f"{name}={value}" for name, value in values.items() if name in inputs]:
            yield "value", texts
        if self.is_property:
            dims = {dim.dim_param for kind in inputs.values() for dim in kind.tensor_type.shape.dim}
            axes = [axis for axis in sizes.batch if axis.rpartition(":")[0] in inputs]
            batch = self.report.batch.dim
            yield "batch", batch if batch in dims else axes or batch or [*sizes.batch]
        yield from self.runs.keywords.items() if self.runs else ()
        yield from self.finding.evidence.keywords.items() if self.finding.evidence else ()

    def _shows(self, draft: Draft, keywords: Keywords) -> bool:
        if self.runs is None:
            return self._is_among(_check(draft.model, keywords))
        with self._staged(draft) as staged:
            try:
                result = self.runs.verify(staged.model, **staged.files, **keywords)
            except ShapeirError:  # the options or the reference do not fit this piece
                return False
        return self._is_among(result.findings)

    def _is_among(self, findings: Sequence[Finding]) -> bool:
        """Return whether one is the same. At a declared size, `input-size` has another code."""
        wanted = self.finding
        return any(
            (found.code == wanted.code or wanted.code == INPUT_SIZE.name)
            and found.severity.at_least(wanted.severity)
            and (found.node == wanted.node if wanted.node else _subject(found) == _subject(wanted))
            for found in findings
        )

    def _staged(self, draft: Draft) -> AbstractContextManager[Staged]:
        model = self.report.path.stem if self.report.path else "model"
        return self.folder.staged(draft, model, self.finding.code, self.finding.node or "")


def _subject(finding: Finding) -> object:
    """Return what tells apart the findings of one code that name no node."""
    is_from_runtime = finding.code == RUN_FAILED.name
    return finding.message.rpartition(": ")[2] if is_from_runtime else finding.facts


def _check(file: ModelFile, keywords: Keywords) -> Sequence[Finding]:
    try:
        return analyse(file, Options(**keywords)).findings
    except OptionError:  # the options do not fit this piece
        return ()
