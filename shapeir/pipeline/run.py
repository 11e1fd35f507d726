"""One run of passes on one graph."""

from __future__ import annotations

import inspect
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import onnx

from shapeir.collector import collection_resumed
from shapeir.errors import OptionError, PluginError, ShapeirError, crash
from shapeir.findings import Finding, Severity
from shapeir.findings.passes import PASS_NOT_RUN
from shapeir.graph import Graph
from shapeir.graph.network import GraphChangeError, require_model
from shapeir.inference import Dialect, Rule
from shapeir.pipeline.context import Context
from shapeir.pipeline.passes import INFERENCE, Pass, names_of
from shapeir.pipeline.registry import Registry
from shapeir.pipeline.settings import require_options
from shapeir.pipeline.state import NoResultError, Outcome, PassState, Timing
from shapeir.wording import suggestion

_MOST_ROUNDS = 1000


class PassRunner:
    """Runs each pass that is not valid, and again after an edit that does not preserve it."""

    def __init__(
        self,
        graph: Graph,
        registry: Registry,
        known: Mapping[str, Pass[Any]],
        skipped: frozenset[str],
    ) -> None:
        self.state = PassState.of(graph)
        self.omissions: dict[str, Finding] = {}
        self._graph, self._registry, self._known, self._skipped = graph, registry, known, skipped
        self._running: list[str] = []
        self._timed = 0.0  # the seconds counted for passes so far

    def complete(self, passes: Sequence[Pass[Any]]) -> None:
        self._forget_stale(passes)
        position = 0
        while position < len(passes):  # it ends, as a pass that has edited stays valid
            position = 0 if self._update(passes[position]) else position + 1

    def _forget_stale(self, passes: Sequence[Pass[Any]]) -> None:
        """Clear the flags of what ran with other rules or other options."""
        state = self.state
        if state.rules != (rules := (*self._registry.find(Rule), *self._registry.find(Dialect))):
            state.rules = rules
            state.invalidate(INFERENCE)
        for source in passes:
            if source.name in state.outcomes and state.outcomes[source.name].source != source:
                state.invalidate(source.name)

    def _update(self, source: Pass[Any]) -> bool:
        """Run a pass unless it is valid or has nothing to do. Return whether the graph changed."""
        if source.name in self.state.valid:
            return False
        self.omissions.pop(source.name, None)
        self._running.append(source.name)
        is_built_in = self._registry.is_built_in(source)
        try:
            for required in names_of(source.requires):
                self._provide(required)
            with nullcontext() if is_built_in else collection_resumed():
                return source.applies(self._graph) and self._run(source)
        except NoResultError as error:
            self._omit(source, error.name)
            return False
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            is_clear = isinstance(error, ShapeirError) and not isinstance(error, GraphChangeError)
            if is_built_in or is_clear:
                raise
            origin = self._registry.origin(source)
            raise crash(f"the pass {source.name} ({origin}) failed", error) from error
        finally:
            self._running.pop()

    def _run(self, source: Pass[Any]) -> bool:
        """Run a pass, and again for as long as it edits and asks for that."""
        for number in range(_MOST_ROUNDS):
            edits = self._run_once(source, is_repeat=number > 0)._edits
            if not (edits and edits.repeats):
                return bool(edits or number)
        raise PluginError(f"{source.name} still changes the graph after {_MOST_ROUNDS:,} rounds")

    def _run_once(self, source: Pass[Any], is_repeat: bool) -> Context:
        context = Context(self._graph, self._registry, self._provide)
        for required in names_of(source.requires):
            context.result(required)
        start, timed = time.perf_counter(), self._timed
        result = _accepted(source.run(context), context)
        require_model(self._graph)
        edits, keeps_shapes = context._edits, True
        if edits and len(self._running) > 1:
            asker = self._running[-2]
            raise PluginError(f"{source.name} changes the graph, so {asker} must require it")
        if edits:
            keeps_shapes = edits.apply()
        self._time(source, time.perf_counter() - start - (self._timed - timed))
        findings, depends_on = tuple(context.findings), frozenset(context._results)
        if is_repeat:
            earlier = self.state.outcomes[source.name].findings
            findings = tuple(dict.fromkeys((*earlier, *findings)))
        self.state.record(Outcome(source, result, findings, depends_on, bool(edits) or is_repeat))
        if edits:
            self.state.follow_edit(self._graph, source.preserves)
        if not keeps_shapes:  # a new tensor has no shape, whatever the pass says it preserves
            self.state.valid = self.state.valid.clear(INFERENCE)
        if edits:
            self.state.drop_stale_analyses()
        return context

    def _provide(self, name: str) -> None:
        if name in self._running:
            cycle = " requires ".join((*self._running[self._running.index(name) :], name))
            raise PluginError(f"passes require each other in a cycle: {cycle}")
        if name not in self._known:
            subject = f"{self._running[-1]} asks for '{name}', but there is no such pass"
            raise OptionError(f"{subject}: {suggestion(name, self._known)}")
        if name not in self._skipped:
            require_options(self._known[name])
            self._update(self._known[name])

    def _time(self, source: Pass[Any], seconds: float) -> None:
        before = self.state.timings.get(source.name, Timing())
        self.state.timings[source.name] = Timing(before.calls + 1, before.seconds + seconds)
        self._timed += seconds

    def _omit(self, source: Pass[Any], lacking: str) -> None:
        if lacking in self._skipped:
            reason, severity = "is skipped", PASS_NOT_RUN.severity
        elif earlier := self.omissions.get(lacking):
            reason, severity = "did not run", earlier.severity
        else:
            reason, severity = "does not apply here", Severity.INFO
        message = f"{source.name} did not run: it requires {lacking}, which {reason}"
        facts = {"pass": source.name, "requires": lacking}
        self.omissions[source.name] = PASS_NOT_RUN.at(None, message, severity=severity, facts=facts)


def _accepted(result: Any, context: Context) -> Any:
    """Return a pass's result. Findings that it returns or yields count as reported."""
    if inspect.iscoroutine(result):
        result.close()
    if inspect.iscoroutine(result) or inspect.isasyncgen(result):
        raise TypeError("a pass cannot be async")
    if isinstance(result, onnx.ModelProto):
        raise TypeError("a pass cannot return a model: change the graph with context.edit")
    if inspect.isgenerator(result):
        result = [*result]
        findings = result
    else:
        items = result if isinstance(result, list | tuple) else [result]
        findings = [item for item in items if isinstance(item, Finding)]
    reported = {*context.findings} if findings else set()
    for finding in findings:
        if not isinstance(finding, Finding) or finding not in reported:
            context.add(finding)
    return result
