"""The walk back from a tensor to all that its interval depends on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from math import inf

from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges import sources
from shapeir.analysis.ranges.operators import Operators
from shapeir.analysis.ranges.weights import survey
from shapeir.graph import Body, Node
from shapeir.inference.control import arguments
from shapeir.inference.intervals import ANYTHING, UNBOUNDED, Interval, hull
from shapeir.inference.rounding import any_of_type, rounded
from shapeir.tensor import DType

_EXACT_ROUNDS = 2  # of a loop, before a bound that still moves is given up
_MOST_NESTED = 3  # loops that are solved inside each other, as each level multiplies the work


def value_ranges(analyses: Analyses) -> ValueRanges:
    """Bound the values of tensors. Nothing is computed until a tensor is asked for."""
    return ValueRanges(analyses)


class ValueRanges:
    """The interval of each tensor, at the sizes that the contract accepts.

    At exact sizes, it holds on every input that runs: a default may be overridden, floats may be
    NaN or infinite, and an integer that nothing bounds may wrap.
    """

    def __init__(self, analyses: Analyses, skips: Callable[[Node], bool] | None = None) -> None:
        """The results of a node that it `skips` count as inputs, so the walk ends there."""
        self._skips = skips
        self._graph, self._inference = analyses.graph, analyses.inference
        self._analyses, self._control = analyses, analyses.inference.control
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
                known[name] = self._assured(name, found)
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
        if node is None or node in self._graph.broken or (self._skips and self._skips(node)):
            return any_of_type(dtype)
        if numbers := sources.of_numbers(self._inference.value(tensor)):
            return numbers
        is_overridden = self._analyses.sizes.exact and node.declared
        is_constant = self._graph.tensor(tensor).is_constant and not is_overridden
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
        return [transfer.source for transfer in self._control.into(tensor)] or node.reads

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
        elif self._control.into(tensor):
            known[tensor] = hull(operands)
        else:
            known[tensor] = self._unknown(tensor, hull(operands))

    def _narrowed(self, tensor: str, interval: Interval) -> Interval:
        value, interval = self._inference.value(tensor), self._assured(tensor, interval)
        if value.contents is None or not value.shape.dtype.is_integer:
            return interval
        return interval.within(*sources.integer_bounds(value, self._inference.facts.simplify))

    def _assured(self, tensor: str, interval: Interval) -> Interval:
        """At exact sizes, take no tensor without bounds to be of moderate size."""
        if not self._analyses.sizes.exact or interval.is_bounded or not interval.has_finite:
            return interval
        dtype = self._operators.dtype(tensor)
        return Interval(*dtype.limits) if dtype.is_integer or dtype is DType.BOOL else ANYTHING

    def _unknown(self, tensor: str, operands: Interval) -> Interval:
        found = UNBOUNDED if operands.is_finite else ANYTHING
        return self._assured(tensor, rounded(found, self._operators.dtype(tensor)))

    def _solve(self, body: Body) -> None:
        """Find intervals for the inputs of a subgraph that hold in every iteration."""
        owner, known = body.owner, self._known
        assert owner
        control = self._control.of(owner)
        outside = hull(map(known.get, (*owner.inputs, *owner.captures)))
        known.update({name: self._unknown(name, outside) for name in arguments(body)})
        if control.counter:
            trips = known.get(control.limit, UNBOUNDED)
            known[control.counter] = Interval(0, max(trips.high - 1, 0))
        known.update({entry.target: self.of(entry.source) for entry in control.entries})
        carried = {state.argument: self.of(state.initial) for state in control.carried}
        outputs = [state.result for state in control.carried]
        if self._depth >= _MOST_NESTED:
            known.update({name: self._unknown(name, ANYTHING) for name in carried})
            return
        self._depth += 1
        inner = _defined_in(body)
        self._open.clear()  # what waits in the body may lose its operands, and must ask again
        for done in count():
            carried = {name: self._assured(name, found) for name, found in carried.items()}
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
