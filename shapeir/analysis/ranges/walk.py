"""The walk back from a tensor to all that its interval depends on."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from math import inf

from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges import sources
from shapeir.analysis.ranges.operators import Operators
from shapeir.analysis.ranges.weights import survey
from shapeir.graph import Body, Node
from shapeir.inference.intervals import ANYTHING, UNBOUNDED, Interval, hull
from shapeir.inference.rounding import any_of_type, rounded

_EXACT_ROUNDS = 2  # of a loop, before a bound that still moves is given up
_MOST_NESTED = 3  # loops that are solved inside each other, as each level multiplies the work


def value_ranges(analyses: Analyses) -> ValueRanges:
    """Bound the values of tensors. Nothing is computed until a tensor is asked for."""
    return ValueRanges(analyses)


class ValueRanges:
    """The interval of each tensor, at the sizes that the contract accepts."""

    def __init__(self, analyses: Analyses) -> None:
        self._graph, self._inference = analyses.graph, analyses.inference
        self._analyses = analyses
        self._given = analyses.sizes.value_ranges
        self._operators = Operators(self._inference)
        self._known: dict[str, Interval] = {}
        self._open: set[str] = set()  # those that wait for others
        self._depth = 0

    def of(self, tensor: str) -> Interval:
        """Return the values that a tensor may hold. In a loop, that covers every iteration."""
        known, stack = self._known, [tensor]
        while stack:
            name = stack[-1]
            if name not in known and (found := self._at_once(name)):
                known[name] = found
            if name in known:
                self._open.discard(stack.pop())
                continue
            node = self._graph.producers[name]
            missing = [need for need in self._needs(node, name) if need and need not in known]
            if missing and name not in self._open:
                self._open.add(name)
                stack += missing
            elif missing:  # a cycle, which the loader has reported
                known[name] = UNBOUNDED
            else:
                self._compute(node, name)
        return known[tensor]

    def _at_once(self, tensor: str) -> Interval | None:
        """Return the interval of a tensor if it depends on no other."""
        node, dtype = self._graph.producers.get(tensor), self._operators.dtype(tensor)
        if node is None or node in self._graph.broken:
            return any_of_type(dtype)
        if numbers := sources.of_numbers(self._inference.value(tensor)):
            return numbers
        is_constant = self._graph.tensor(tensor).is_constant
        if not node.is_operator and not node.owner and (tensor in self._given or not is_constant):
            return self._narrowed(tensor, sources.of_input(self._given.get(tensor), dtype))
        if not is_constant:
            return None
        found = self._analyses.get(survey, tensor) if self._analyses.sizes.weights else None
        if found and not found.fault:
            return found.interval
        return sources.of_constant(self._graph, tensor, dtype)

    def _needs(self, node: Node, tensor: str) -> Sequence[str]:
        if not node.is_operator:  # the input of a subgraph
            assert node.owner
            return [*node.owner.inputs, *node.owner.captures]
        if not node.bodies:
            return self._operators.needs(node)
        if node.is_function_call or _is(node, "If"):
            slot = node.outputs.index(tensor)
            return [name for body in self._taken(node) for name in body.outputs[slot : slot + 1]]
        return node.reads

    def _compute(self, node: Node, tensor: str) -> None:
        known = self._known
        if not node.is_operator:
            self._solve(node.body)
            return
        operands = [known.get(name) for name in self._needs(node, tensor)]
        if not node.bodies:
            for name, found in zip(node.outputs, self._operators.apply(node, operands)):
                if name and name not in known:
                    known[name] = self._narrowed(name, found)
        elif node.is_function_call or _is(node, "If"):
            known[tensor] = hull(operands) if operands else UNBOUNDED
        elif _is(node, "Loop", "Scan") and "body" in node.bodies:
            known[tensor] = self._after_loop(node, node.outputs.index(tensor))
        else:
            known[tensor] = self._unknown(tensor, hull(operands))

    def _narrowed(self, tensor: str, interval: Interval) -> Interval:
        value = self._inference.value(tensor)
        if value.contents is None or not value.shape.dtype.is_integer:
            return interval
        return interval.within(*sources.integer_bounds(value, self._inference.facts.simplify))

    def _unknown(self, tensor: str, operands: Interval) -> Interval:
        found = UNBOUNDED if operands.is_finite else ANYTHING
        return rounded(found, self._operators.dtype(tensor))

    def _taken(self, node: Node) -> Sequence[Body]:
        """Return the bodies of a node, without a branch that the shapes rule out."""
        return self._inference.control.bodies(node) or [*node.bodies.values()]

    def _after_loop(self, node: Node, slot: int) -> Interval:
        body = node.bodies["body"]
        outputs = body.outputs[1:] if node.op_type == "Loop" else body.outputs
        initial, _ = _loop_inputs(node)
        last = self._known.get(outputs[slot], UNBOUNDED) if slot < len(outputs) else UNBOUNDED
        padding = Interval(0, 0) if node.op_type == "Scan" and node.opset == 8 else None
        return hull([last, padding, *map(self._known.get, initial[slot : slot + 1])])

    def _solve(self, body: Body) -> None:
        """Find intervals for the inputs of a subgraph that hold in every iteration."""
        owner, known = body.owner, self._known
        assert owner
        names = [node.outputs[0] for node in body.inputs]
        outside = hull(map(known.get, (*owner.inputs, *owner.captures)))
        known.update({name: self._unknown(name, outside) for name in names})
        if not _is(owner, "Loop", "Scan"):
            return
        initial, scanned = _loop_inputs(owner)
        outputs = body.outputs
        if owner.op_type == "Loop":
            trips = known.get(owner.inputs[0], UNBOUNDED) if owner.inputs else UNBOUNDED
            known.update(zip(names[:1], [Interval(0, max(trips.high - 1, 0))]))
            names, outputs = names[2:], outputs[1:]
        known.update(zip(names[len(initial) :], map(self.of, scanned)))
        carried = {name: self.of(first) for name, first in zip(names, initial)}
        if self._depth >= _MOST_NESTED:
            known.update({name: self._unknown(name, ANYTHING) for name in carried})
            return
        self._depth += 1
        inner = _defined_in(body)
        self._open.clear()  # what waits in the body may lose its operands, and must ask again
        for done in count():
            known.update(carried)
            grown = {name: carried[name] | self.of(last) for name, last in zip(carried, outputs)}
            if all(carried[name] == found for name, found in grown.items()):
                break
            for name, found in grown.items():
                carried[name] = found if done < _EXACT_ROUNDS else _widened(carried[name], found)
            if done > 4 * _EXACT_ROUNDS:  # a long chain of states that feed each other
                carried = {name: self._unknown(name, ANYTHING) | carried[name] for name in carried}
            for name in inner:
                known.pop(name, None)
        self._depth -= 1


def _is(node: Node, *op_types: str) -> bool:
    return not node.domain and node.op_type in op_types


def _loop_inputs(node: Node) -> tuple[Sequence[str], Sequence[str]]:
    """Return the first values of what a Loop or a Scan carries, and the tensors that it scans."""
    if node.op_type == "Loop":
        return node.inputs[2:], ()
    inputs = node.inputs[1:] if node.opset == 8 else node.inputs
    scanned = node.attribute("num_scan_inputs")
    states = len(inputs) - scanned if isinstance(scanned, int) else 0
    return inputs[:states], inputs[states:]


def _defined_in(body: Body) -> list[str]:
    """Return the tensors that the nodes of a body give, and the inputs of bodies inside it."""
    nodes = [*body.walk()]
    nodes += [given for node in nodes for inner in node.bodies.values() for given in inner.inputs]
    return [name for node in nodes for name in node.outputs]


def _widened(old: Interval, new: Interval) -> Interval:
    """Return `new`, with each bound that has moved taken to 0 or given up."""
    if not new.has_finite:
        return new
    low = new.low if new.low == old.low else 0 if new.low >= 0 else -inf
    high = new.high if new.high == old.high else 0 if new.high <= 0 else inf
    return new._replace(low=low, high=high)
