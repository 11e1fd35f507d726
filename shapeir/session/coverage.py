"""How much of a model a check could see, and where it could not."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

from shapeir.analysis.contract import Contract
from shapeir.analysis.shapes import Inference
from shapeir.dims import Origin, origin_of
from shapeir.findings import Finding
from shapeir.findings.operators import FAILS_ON_EMPTY, UNDECIDED_CONDITION, UNRESOLVED_TENSOR
from shapeir.graph import Node
from shapeir.tensor import TensorShape, Type
from shapeir.tensor.containers import innermost


@dataclass(frozen=True)
class Coverage:
    """How much of a model a check could see."""

    tensors: int
    resolved: int  # those with a dtype and a formula for every dim
    without_rule: Mapping[str, int]  # the nodes of each such operator
    undecided: int  # conditions that rest on data, or on what is unknown
    assumptions: Sequence[str]


def measure(inference: Inference, contract: Contract) -> Coverage:
    shapes = Counter(id(kind) for node in _running(inference) for kind in node.shapes if kind)
    kinds = {id(kind): kind for node in inference.graph.by_key.values() for kind in node.shapes}
    return Coverage(
        shapes.total(),
        sum(count for key, count in shapes.items() if not _missing(kinds[key])),
        Counter(node.operator for node in inference.unchecked),
        len(contract.undecided),
        contract.assumptions,
    )


@dataclass(frozen=True)
class OpenQuestion:
    """Something that could not be decided at a node, which makes the contract partial."""

    node: str
    message: str

    def __str__(self) -> str:
        return f"{self.node}: {self.message}"


def open_questions(
    inference: Inference, contract: Contract, findings: Sequence[Finding]
) -> Iterator[OpenQuestion]:
    """Yield each reason for which a size that the contract accepts may still fail.

    A need that a `fails-on-empty` warning among `findings` already names is left out.
    """
    if contract.is_empty or not contract.is_partial:
        return
    causes: dict[str | None, list[str]] = {}
    for finding in findings:
        if finding.code == FAILS_ON_EMPTY.name:
            causes.setdefault(finding.node, []).append(finding.cause or "")
    for key, need in contract.undecided_needs:
        if not any(need in cause for cause in causes.get(key, ())):
            yield OpenQuestion(key, _doubt(need))
    for node in inference.unchecked:
        yield OpenQuestion(node.key, f"the inputs of {node.op_type} were not checked")
    if inference.is_lossy and not inference.fails:
        for key, message in _unresolved(inference, {node.key for node in inference.unchecked}):
            yield OpenQuestion(key, message)


def gaps(
    inference: Inference, contract: Contract, explained: Container[str | None]
) -> Iterator[Finding]:
    """Yield where types become unknown, except at the nodes `explained`, and what is undecided."""
    yield from (UNRESOLVED_TENSOR.at(*found) for found in _unresolved(inference, explained))
    for key, need in contract.undecided_needs:
        yield UNDECIDED_CONDITION.at(key, _doubt(need))


def _doubt(need: str) -> str:
    return f"this node needs {need}, which could not be proved"


def _unresolved(
    inference: Inference, explained: Container[str | None]
) -> Iterator[tuple[str, str]]:
    unknown: set[str] = set()
    for node in _running(inference):
        lost = {
            name: what for name, kind in zip(node.outputs, node.shapes) if (what := _missing(kind))
        }
        if lost and node.key not in explained and unknown.isdisjoint(_read_by(node)):
            name, what = next(iter(lost.items()))
            yield node.key, f"{what} of '{name}' could not be inferred"
        unknown.update(lost)


def _running(inference: Inference) -> Iterator[Node]:
    return (node for node in inference.graph.operators() if inference.runs(node))


def _read_by(node: Node) -> Iterator[str]:
    yield from node.inputs
    yield from (tensor for body in node.bodies.values() for tensor in body.outputs)


def _missing(kind: Type | None) -> str | None:
    """Return what is not known of a type, if anything."""
    if kind is None:
        return None
    if not innermost(kind).dtype:
        return "the dtype"
    if not isinstance(kind, TensorShape):
        return None
    if not kind.has_rank:
        return "the rank"
    return "a size" if origin_of(*kind.dims) >= Origin.UNKNOWN else None
