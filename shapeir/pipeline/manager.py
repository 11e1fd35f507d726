"""Ordering passes and running them."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any

from shapeir.errors import OptionError, PluginError, ShapeirError
from shapeir.graph import Graph
from shapeir.graph.loading import collection_paused
from shapeir.inference import Rule
from shapeir.pipeline.context import Context
from shapeir.pipeline.passes import Pass
from shapeir.pipeline.registry import BUILT_IN, Plugin, Registry
from shapeir.pipeline.state import Outcome, PassState, Timing
from shapeir.wording import suggestion


class PassManager:
    """Runs passes, each after those that it requires, and skips those that are still valid."""

    def __init__(
        self,
        passes: Iterable[Pass[Any] | str] | None = None,
        plugins: Iterable[Plugin] | Registry = (),
    ) -> None:
        """Take the default passes, or else `passes` and whatever they require."""
        self.registry = plugins if isinstance(plugins, Registry) else Registry(plugins)
        known = dict(self.registry.passes)
        if passes is None:
            passes = [each for each in known.values() if each.by_default]
        wanted = list(passes)
        known.update((each.name, each) for each in wanted if isinstance(each, Pass))
        self.passes = _ordered(
            [each if isinstance(each, str) else each.name for each in wanted], known
        )

    def run(self, graph: Graph) -> PassState:
        """Bring every pass's result up to date, and return the state that the graph keeps."""
        state = PassState.of(graph)
        if state.rules != (rules := tuple(self.registry.find(Rule))):
            state.rules = rules
            state.invalidate("shape-inference")
        with collection_paused():
            for each in self.passes:
                if each.name not in state.valid or state.outcomes[each.name].source != each:
                    self._run(each, graph, state)
        return state

    def _run(self, source: Pass[Any], graph: Graph, state: PassState) -> None:
        state.invalidate(source.name)
        context = Context(graph, self.registry)
        start = time.perf_counter()
        try:
            if not (state.valid.all_set(*source.requires) and source.applies(graph)):
                return
            result = source.run(context)
        except ShapeirError:
            raise
        except Exception as error:
            origin = self.registry.origin(source)
            if origin == BUILT_IN:
                raise
            reason = f"{type(error).__name__}: {error}"
            raise PluginError(f"the pass {source.name} ({origin}) failed: {reason}") from error
        before = state.timings.get(source.name, Timing())
        seconds = before.seconds + time.perf_counter() - start
        state.timings[source.name] = Timing(before.calls + 1, seconds)
        state.outcomes[source.name] = Outcome(source, result, tuple(context.findings))
        state.ran, state.valid = state.ran.set(source.name), state.valid.set(source.name)


def _ordered(wanted: Iterable[str], known: dict[str, Pass[Any]]) -> list[Pass[Any]]:
    """Return the passes in the order wanted, each after those that it requires."""
    done: dict[str, Pass[Any]] = {}

    def visit(name: str, path: tuple[str, ...]) -> None:
        if name in path:
            cycle = " requires ".join((*path[path.index(name) :], name))
            raise PluginError(f"passes require each other in a cycle: {cycle}")
        if name not in known:
            subject = f"{path[-1]} requires '{name}', but there is no such pass" if path else ""
            subject = subject or f"there is no pass '{name}'"
            raise OptionError(f"{subject}: {suggestion(name, known)}")
        if name not in done:
            for required in known[name].requires:
                visit(required, (*path, name))
            done[name] = known[name]

    for name in wanted:
        visit(name, ())
    return list(done.values())
