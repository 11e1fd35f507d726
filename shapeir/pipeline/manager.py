"""Choosing passes and ordering them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from shapeir.collector import collection_paused
from shapeir.errors import OptionError, PluginError
from shapeir.findings import Finding
from shapeir.findings.passes import PASS_NOT_RUN
from shapeir.graph import Graph
from shapeir.graph.network import require_model
from shapeir.pipeline.passes import INFERENCE, Names, Pass, names_of
from shapeir.pipeline.registry import Registry
from shapeir.pipeline.repairing import attempts
from shapeir.pipeline.run import PassRunner
from shapeir.pipeline.settings import require_options, with_defaults
from shapeir.pipeline.state import PassState
from shapeir.wording import listed, suggestion

Passes: TypeAlias = Iterable[Pass[Any] | type[Pass[Any]] | str]


class Pipeline:
    """Runs passes, each after those that it requires, and skips those that are still valid."""

    def __init__(
        self,
        registry: Registry,
        passes: Passes | None = None,
        skip: Names = (),
    ) -> None:
        """Take the default passes, or else `passes`, and whatever they require."""
        self.registry = registry
        self._known = dict(self.registry.passes)
        if passes is None:
            passes = [source for source in self._known.values() if source.by_default]
        if isinstance(passes, str) or not isinstance(passes, Iterable):
            passes = [passes]
        wanted = [name for given in passes for name in self._add(given)]
        self._skipped = frozenset(names_of(skip))
        for name in sorted(self._skipped - self._known.keys()):
            raise OptionError(f"there is no pass '{name}' to skip: {suggestion(name, self._known)}")
        self.passes = _ordered(wanted, self._known, self._skipped)
        self._omissions: list[Finding] = []
        for source in self.passes:
            require_options(source)

    @staticmethod
    def choosing(
        registry: Registry, passes: Names, skip: Names, implied: Iterable[str] = ()
    ) -> Pipeline:
        """Return the pipeline for the flags `--passes` and `--skip`.

        Naming a pass that is off by default switches it on. Naming one that is on leaves out the
        default passes that are not named, and a finding says so. Those that other flags have
        `implied` are never left out in that way.
        """
        named, skipped = [*map(registry.require, names_of(passes))], names_of(skip)
        defaults = [source for source in registry.passes.values() if source.by_default]
        is_narrowed = any(source.by_default for source in named)
        needed = _ordered([INFERENCE, *(source.name for source in named)], registry.passes)
        for source in needed:
            if source.name in skipped:
                raise OptionError(
                    f"cannot skip {source.name}: {_why_needed(source, needed, named)}"
                )
        wanted = needed if is_narrowed else [*defaults, *named]
        pipeline = Pipeline(registry, [*(source.name for source in wanted), *implied], skipped)
        kept = {*skipped, *(source.name for source in pipeline.passes)}
        if left_out := [source.name for source in defaults if source.name not in kept]:
            message = f"only the passes named have run, and not {listed(left_out, 'or', most=20)}"
            pipeline._omissions.append(PASS_NOT_RUN.at(None, message, facts={"passes": "named"}))
        return pipeline

    def runnable(self) -> list[Pass[Any]]:
        """Return the passes in order, less those that require a skipped one."""
        found: dict[str, Pass[Any]] = {}
        for source in self.passes:
            if all(name in found for name in names_of(source.requires)):
                found[source.name] = source
        return [*found.values()]

    def run(self, graph: Graph) -> PassState:
        """Bring every pass's result up to date, and return the state that the graph keeps."""
        if not isinstance(graph, Graph):
            raise TypeError("passes run on the graph that shapeir.load returns")
        require_model(graph)
        run = PassRunner(graph, self.registry, self._known, self._skipped)
        run.state.files_read |= self.registry.files()
        with collection_paused():
            run.complete(self.passes)
            tried = attempts(graph, self.registry, run.state.findings)
            run.state.fixable = frozenset(found for one in tried for found in one.repaired)
        run.state.omissions = [*self._omissions, *run.omissions.values()]
        return run.state

    def _add(self, given: Any) -> tuple[str, ...]:
        """Learn a pass that is given as an object or a class, and return the names asked for."""
        names = names_of(given)
        if isinstance(given, str):
            return names
        if isinstance(given, Pass):
            self._known[given.name] = given
        elif isinstance(given, type) and type(self._known.get(names[0])) is not given:
            self._known[names[0]] = with_defaults(given)
        return names


def _why_needed(source: Pass[Any], needed: list[Pass[Any]], named: list[Pass[Any]]) -> str:
    if source.name == INFERENCE:
        return "every command needs its shapes"
    if source in named:
        return "it is asked for too"
    user = next(other for other in needed if source.name in names_of(other.requires))
    return f"{user.name} requires it"


def _ordered(
    wanted: Iterable[str], known: Mapping[str, Pass[Any]], skipped: frozenset[str] = frozenset()
) -> list[Pass[Any]]:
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
        if name not in done and name not in skipped:
            for required in names_of(known[name].requires):
                visit(required, (*path, name))
            for kept in names_of(known[name].preserves):
                if kept not in known:
                    subject = f"{name} preserves '{kept}', but there is no such pass"
                    raise OptionError(f"{subject}: {suggestion(kept, known)}")
            done[name] = known[name]

    for name in wanted:
        visit(name, ())
    return list(done.values())
