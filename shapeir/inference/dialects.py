"""Rules that hold only in some models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from shapeir.graph import Graph
from shapeir.inference.rules import AnyRule, Rule, RuleBook
from shapeir.tensor import Type


@dataclass(frozen=True, eq=False)
class Dialect:
    """The way that one runtime reads ONNX, in models with any of the `operators` of `domain`.

    There its `rules` replace both shapeir's rules and ONNX's schemas. They may be given by the name
    of a module, which is imported only then. `inputs` corrects the types that inputs declare.
    """

    operators: Sequence[str]
    rules: str | Sequence[Rule[..., Any]]
    domain: str = ""
    inputs: Callable[[Graph], Mapping[str, Type]] | None = None

    def is_spoken(self, graph: Graph) -> bool:
        """Return whether a model is in this dialect. A function of its own name does not count."""
        names = [self.operators] if isinstance(self.operators, str) else self.operators
        nodes = (node for name in names for node in graph.by_type.get(name, ()))
        return any(node.domain == self.domain and "" not in node.bodies for node in nodes)

    def _rules(self) -> Sequence[AnyRule]:
        if not isinstance(self.rules, str):
            return self.rules
        return [each for each in vars(import_module(self.rules)).values() if isinstance(each, Rule)]


def in_dialects(rules: RuleBook, graph: Graph) -> tuple[RuleBook, dict[str, Type]]:
    """Return the rules for one model, and the types of the inputs that its dialects correct."""
    spoken = [each for each in rules.dialects if each.is_spoken(graph)]
    inputs = (each.inputs(graph) for each in spoken if each.inputs)
    return (
        rules.redefining(rule for each in spoken for rule in each._rules()) if spoken else rules,
        {name: kind for corrected in inputs for name, kind in corrected.items()},
    )
