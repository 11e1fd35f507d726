"""Gathering what the versions of one target object to, and saying each thing once."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from shapeir.plugin import Code, Context, Node, Severity, counted, listed
from shapeir_passes.targets.calls import is_newer_than_onnx
from shapeir_passes.targets.codes import CPU_FALLBACK, TARGET_UNCHECKED

_MALFORMED = ("unknown-operator", "wrong-arity", "invalid-attribute", "dtype-mismatch")


@dataclass(frozen=True)
class Objection:
    """What a target has against a node. For `TARGET_UNCHECKED`, the phrase says what is unknown."""

    code: Code
    phrase: str
    help: str | None = field(default=None, compare=False)
    severity: Severity | None = None
    is_late: bool = False  # raised after the graph is optimised, so a removed node escapes it
    facts: Mapping[str, object] = field(default_factory=dict, compare=False)  # for a baseline

    @property
    def is_error(self) -> bool:
        return (self.severity or self.code.severity) is Severity.ERROR


UNTYPED = Objection(TARGET_UNCHECKED, "the type of an operand is not known")
UNRANKED = Objection(TARGET_UNCHECKED, "the rank of an operand is not known")
NEWER_OPSET = Objection(TARGET_UNCHECKED, "the opset is newer than the installed onnx")
DYNAMIC = Objection(CPU_FALLBACK, "shapes must be static")


class Survey:
    """The findings of one target, whose known `versions` are in order."""

    def __init__(self, context: Context, target: str, versions: Sequence[str] = ()) -> None:
        self.context, self.graph = context, context.graph
        self._target, self._versions = target, versions
        self._objections: dict[tuple[Node | None, Objection], set[str]] = {}
        self._doubts: dict[Objection, tuple[dict[Node, None], set[str]]] = {}

    @cached_property
    def operators(self) -> list[Node]:
        """The operators to judge, in an order that can run."""
        return [*filter(self.is_judged, self.graph.operators())]

    def standard(self, *op_types: str) -> list[Node]:
        """Return the operators to judge that are of these standard types."""
        return [*filter(self.is_judged, self.graph.operators(*op_types, domain=""))]

    def is_judged(self, node: Node) -> bool:
        """Return False for the call of a function, and for a node reported as malformed."""
        return not node.is_function_call and node not in self._malformed

    @cached_property
    def _malformed(self) -> set[Node]:
        inference = self.context.inference
        found = {fault.node for fault in inference.errors if fault.code.name in _MALFORMED}
        # In an opset from the future, a node that does not fit its schema is only unchecked.
        found.update(
            node for node in inference.unchecked if is_newer_than_onnx(node.domain, node.opset)
        )
        return found | self.graph.broken

    def add(self, node: Node | None, objection: Objection, version: str = "") -> None:
        if node is None or objection.code is not TARGET_UNCHECKED:
            self._objections.setdefault((node, objection), set()).add(version)
        elif node not in self._poisoned:
            nodes, versions = self._doubts.setdefault(objection, ({}, set()))
            nodes[node] = None
            versions.add(version)

    def report(self) -> None:
        for (node, objection), versions in self._objections.items():
            message = f"on {self.label(versions)}, {objection.phrase}"
            facts = {"target": self._target, **objection.facts}
            if node is None:
                facts["releases"] = spans(versions, self._versions)
            help, severity = objection.help, objection.severity
            self.context.report(
                objection.code, node, message, help=help, severity=severity, facts=facts
            )
        for objection, (nodes, versions) in self._doubts.items():
            subject = f"{counted(len(nodes), 'node')} could not be checked in full"
            message = f"on {self.label(versions)}, {subject}: {objection.phrase}"
            self.context.report(objection.code, next(iter(nodes)), message, help=objection.help)

    def label(self, versions: Collection[str]) -> str:
        return f"{self._target} {spans(versions, self._versions)}".rstrip()

    @cached_property
    def _poisoned(self) -> set[Node]:
        """The nodes at or after a fault that is already reported, of which little is known."""
        poisoned = {fault.node for fault in self.context.inference.errors} | self.graph.broken
        if not poisoned and not self.graph.findings:
            return poisoned
        for node in self.graph.operators():
            sources = (self.graph.producers.get(name) for name in node.inputs if name)
            if any(source is None or source in poisoned for source in sources):
                poisoned.add(node)
        return poisoned


def spans(versions: Collection[str], known: Iterable[str]) -> str:
    """Return `1.16 to 1.20 and 1.25`."""
    runs = ([*run] for wanted, run in groupby(known, versions.__contains__) if wanted)
    shortened = (run if len(run) < 4 else [f"{run[0]} to {run[-1]}"] for run in runs)
    return listed(version for run in shortened for version in run)
