"""Computing each analysis once, and dropping it when it is stale."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from shapeir.analysis.contract import Contract
from shapeir.analysis.shapes import Inference, Sizes
from shapeir.analysis.shapes.result import sweep_shapes
from shapeir.graph import Graph
from shapeir.inference import RuleBook

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Analyses:
    """The analyses of one graph, under some rules and at some sizes.

    An analysis is a function that takes this manager, and returns a result that never changes. It
    may ask for other analyses. Whatever else it depends on must be a further, hashable argument.
    """

    def __init__(self, graph: Graph, rules: RuleBook, sizes: Sizes) -> None:
        self.graph, self.rules, self.sizes = graph, rules, sizes
        self._results: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, inference: Inference) -> Analyses:
        """Return the analyses that rest on shapes which are inferred already."""
        analyses = cls(inference.graph, inference.rules, inference.sizes)
        analyses._results[shapes, ()] = inference
        return analyses

    def get(
        self,
        analysis: Callable[Concatenate[Analyses, _P], _R],
        /,
        *arguments: _P.args,
        **keywords: _P.kwargs,
    ) -> _R:
        """Return the result of an analysis, which runs on the first request."""
        key = (analysis, arguments, *sorted(keywords.items()))
        if key not in self._results:
            self._results[key] = analysis(self, *arguments, **keywords)
        return cast(_R, self._results[key])

    @property
    def inference(self) -> Inference:
        return self.get(shapes)

    @property
    def exact_inference(self) -> Inference:
        """The shapes that hold on every input that runs. A repair may rely only on these."""
        return self.at(Sizes(exact=True)).inference

    @property
    def contract(self) -> Contract:
        return self.get(contract)

    def at(self, sizes: Sizes) -> Analyses:
        """Return the analyses of the same graph at other sizes. They are cached like any result."""
        return self if sizes == self.sizes else self.get(_at, sizes)

    def configure(self, rules: RuleBook, sizes: Sizes) -> None:
        """Use these rules and sizes from now on. If they are new, every result is stale."""
        if rules is not self.rules or sizes != self.sizes:
            self.rules, self.sizes = rules, sizes
            self.invalidate()

    def invalidate(self, preserved: Iterable[object] = ()) -> None:
        """Drop every result but those `preserved`, as after an edit."""
        kept = {*map(id, preserved)}
        self._results = {key: result for key, result in self._results.items() if id(result) in kept}


def shapes(analyses: Analyses) -> Inference:
    """Infer the type of every tensor, and what the nodes require of the sizes."""
    return sweep_shapes(analyses.graph, analyses.rules, analyses.sizes)


def contract(analyses: Analyses, *, loads: bool = True) -> Contract:
    """Find the input sizes that work. There are none for a model that never `loads`."""
    return Contract(analyses.inference, loads=loads)


def _at(analyses: Analyses, sizes: Sizes) -> Analyses:
    return Analyses.of(analyses.inference.replay(sizes))
