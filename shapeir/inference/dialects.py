"""Rules that hold only in some models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from shapeir.collector import plugin_code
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

    def __post_init__(self) -> None:
        if isinstance(self.operators, str):
            object.__setattr__(self, "operators", (self.operators,))

    def is_spoken(self, graph: Graph) -> bool:
        """Return whether a model is in this dialect. A function of its own name does not count."""
        nodes = (node for name in self.operators for node in graph.by_type.get(name, ()))
        return any(node.domain == self.domain and not node.is_function_call for node in nodes)

    def _rules(self) -> Sequence[AnyRule]:
        if not isinstance(self.rules, str):
            return self.rules
        members = vars(import_module(self.rules)).values()
        return [member for member in members if isinstance(member, Rule)]


def in_dialects(rules: RuleBook, graph: Graph) -> tuple[RuleBook, dict[str, Type]]:
    """Return the rules for one model, and the types of the inputs that its dialects correct."""
    own: list[AnyRule] = []
    corrected: dict[str, Type] = {}
    for dialect in (dialect for dialect in rules.dialects if dialect.is_spoken(graph)):
        with plugin_code(f"the dialect of {dialect.operators[0]} failed"):
            own += dialect._rules()
            corrected.update(dialect.inputs(graph) if dialect.inputs else {})
    return rules.redefining(own) if own else rules, corrected
