"""Following NaN and inf through one run, back to the node that first gave them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.extremes import PROBED, Extremes
from shapeir.commands.verify.probes import Probe
from shapeir.commands.verify.real_inputs import ASK_FOR_INPUTS
from shapeir.commands.verify.sessions import Tensors
from shapeir.commands.verify.trials import Trial
from shapeir.findings import Evidence, Finding, Severity
from shapeir.findings.runs import NOT_FINITE
from shapeir.graph import Node
from shapeir.tensor import DType


@dataclass(frozen=True)
class _Source:
    """Where the NaN or inf in a tensor comes from."""

    node: Node
    fault: str  # what that node gave
    is_meant: bool = False  # an inf that the model stores, or anything that the user fed
    mask: Node | None = None  # the stored inf from which the node made a NaN
    is_nan: bool = False  # whether it has become NaN by now


def non_finite_finding(
    inference: Inference, trial: Trial, feeds: Tensors, records: Iterable[tuple[Probe, Extremes]]
) -> Finding | None:
    """Return a finding at the first node whose NaN or inf does harm in this run, if any does."""
    flow = _Flow(inference, feeds)
    for probe, extremes in records:
        flow.record(probe, extremes.fault)
    help = None if trial.real else ASK_FOR_INPUTS
    outputs = ((name, flow.source(name)) for name in inference.graph.main.outputs)
    spoiled = [(name, source) for name, source in outputs if source and not source.is_meant]
    if spoiled:
        name, source = min(spoiled, key=lambda pair: flow.order.get(pair[1].node, -1))
        result = "NaN" if source.is_nan else "inf"
        message = f"{_birth(source)}{trial.where}, so output '{name}' has {result}"
        mask = source.mask
        cause = f"it reads the inf in {mask.key}" if mask else None
        related = [mask.key] if mask else []
        return NOT_FINITE.at(
            source.node.key,
            message,
            related=related,
            cause=cause,
            culprits=related or [source.node.key],
            help=help,
            evidence=Evidence(feeds),
        )
    for source, node in flow.hidden:
        if source.node not in flow.handled:
            message = (
                f"{_birth(source)}{trial.where}, and {node.op_type} hides that from the outputs"
            )
            return NOT_FINITE.at(
                source.node.key,
                message,
                related=[node.key],
                culprits=[source.node.key],
                help=help,
                severity=Severity.WARNING,
            )
    return None


def _birth(source: _Source) -> str:
    node = source.node
    if not node.is_operator or not node.reads:
        return f"'{node.outputs[0]}' holds {source.fault}"
    return f"{node.op_type} gives {source.fault}{'' if source.mask else ' from finite inputs'}"


class _Flow:
    def __init__(self, inference: Inference, feeds: Tensors) -> None:
        self._inference, self._graph = inference, inference.graph
        self._sources: dict[str, _Source | None] = {}  # a loop writes each of its tensors again
        self.order: dict[Node, int] = {}
        self.hidden: list[tuple[_Source, Node]] = []  # with the node that gave finite values for it
        self.handled: set[Node] = set()  # sources that the model tests for, or selects away
        for name, value in feeds.items():
            is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
            fault = Extremes.of(value).fault if is_float else None
            node = self._graph.producers[name]
            self._sources[name] = (
                _Source(node, fault, True, None, fault == "NaN") if fault else None
            )

    def record(self, probe: Probe, fault: str | None) -> None:
        node, inference = probe.node, self._inference
        inputs = [node.inputs[slot] for slot in inference.data_slots(node)]
        # A weight is read only if it is quantised, as a NaN in it shows in no float then.
        is_float = inference.value(probe.tensor).shape.dtype in PROBED
        sources = [*filter(None, map(self._sources.get if is_float else self.source, inputs))]
        if sources and fault != "NaN" and self._handles(node):
            self.handled.update(source.node for source in sources)
        if fault is None:
            harmful = (s for s in sources if not s.is_meant and s.fault != "-inf")
            self.hidden += ((source, node) for source in harmful)
            self._sources[probe.tensor] = None
            return
        source = self._sources[probe.tensor] = self._blame(node, fault)
        self.order.setdefault(source.node, len(self.order))

    def source(self, tensor: str) -> _Source | None:
        if tensor not in self._sources and tensor in self._graph.producers:
            node = self._graph.producers[tensor]
            self._sources[tensor] = None  # ends the way round a loop
            dtype = self._inference.value(tensor).shape.dtype
            if self._graph.tensor(tensor).is_constant or node in self._graph.stored:
                data = self._graph.constant(tensor) if dtype in PROBED else None
                if data is not None and (fault := Extremes.of(data).fault):
                    self._sources[tensor] = self._blame(node, fault)
            elif not dtype or (dtype in PROBED and not node.is_operator):
                # Sequences and the inputs of a body are not watched: look at what fills them.
                maker = node if node.is_operator else node.owner
                found = next(self._sources_of(maker), None) if maker else None
                del self._sources[tensor]
                return found
        return self._sources.get(tensor)

    def _sources_of(self, node: Node) -> Iterator[_Source]:
        returned = {name for body in node.bodies.values() for name in body.outputs}
        found = (self._sources.get(n) if n in returned else self.source(n) for n in node.reads)
        return filter(None, found)

    def _blame(self, node: Node, fault: str) -> _Source:
        is_nan = fault == "NaN"
        sources = sorted(
            self._sources_of(node),
            key=lambda s: (s.is_nan != is_nan, s.is_meant, self.order.get(s.node, -1)),
        )
        if not sources:
            is_stored = not is_nan and (not node.reads or node.op_type == "ConstantOfShape")
            return _Source(node, fault, is_stored, None, is_nan)
        first = sources[0]
        is_fed = first.node in self._graph.inputs
        if is_nan and first.is_meant and not is_fed:
            return _Source(node, fault, False, first.node, True)
        return replace(first, is_nan=is_nan)

    def _handles(self, node: Node) -> bool:
        """Return whether a node tests values or chooses among them, which is done on purpose."""
        dtypes = (self._inference.value(name).shape.dtype for name in (*node.inputs, *node.outputs))
        return DType.BOOL in dtypes or node.op_type in ("Clip", "Min", "Max")
