"""The numbers that tensors really reach.

A range holds every value of a tensor, and often more. To show that a value occurs, this analysis
fills an input with one number, and hands that on through the `ranges` of each operator. An operand
that has no such number keeps its whole range, which is enough where the result does not depend on
it, as in `-inf + x`. A tensor that no number gets through to is assumed to reach 0.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import inf, isnan, nan
from typing import NamedTuple

from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges import seeds
from shapeir.analysis.ranges.copies import Copies
from shapeir.analysis.ranges.operators import ExactOperators
from shapeir.analysis.ranges.walk import ValueRanges, value_ranges
from shapeir.analysis.ranges.witness import Extent, Given, Witness
from shapeir.graph import Body, Node
from shapeir.inference import Trait, Use, Whole
from shapeir.inference.control import Transfer
from shapeir.inference.intervals import ANYTHING, UNBOUNDED, Interval
from shapeir.tensor import DType

# These keep the work for each node fixed. To pass one loses a witness, and never invents one.
_MOST_WITNESSES, _MOST_GIVEN, _MOST_CHOICES, _MOST_OPERANDS = 10, 8, 128, 16
_LARGE = 30  # from here on, a number only matters for its size


class _Choice(NamedTuple):
    """A witness for each of some operands, all of which can hold at once. None is any value."""

    operands: tuple[Witness | None, ...] = ()
    given: Given = frozenset()
    pattern: str = ""

    def extended(self, witness: Witness | None, is_product: bool) -> _Choice | None:
        if witness is None:
            return self._replace(operands=(*self.operands, None))
        given, pattern = self.given | witness.given, self.pattern or witness.pattern
        # Two patterns may not overlap. One that multiplies another's inf is taken to switch it off.
        numbers = {abs(chosen.number) for chosen in (*self.operands, witness) if chosen}
        overlaps = witness.pattern in ("", pattern) or (is_product and numbers == {0, inf})
        if not overlaps or not len(dict(given)) == len(given) < _MOST_GIVEN:
            return None
        return _Choice((*self.operands, witness), given, pattern)


class Witnesses:
    """The witnesses of each tensor. Nothing is computed until a tensor is asked for."""

    def __init__(self, analyses: Analyses) -> None:
        self._graph, self._inference = analyses.graph, analyses.inference
        self._control = self._inference.control
        self._operators = ExactOperators(self._inference)
        self._has_products: dict[Hashable, bool] = {}
        self._known: dict[str, Sequence[Witness]] = {}
        # Unless the inputs are bounded, little comes through a layer, so the walks end at one.
        self._skips_layers = not analyses.sizes.value_ranges
        skipping = self._skips_layers and ValueRanges(analyses, self._is_skipped)
        self.ranges = skipping or analyses.get(value_ranges)
        self.copies = Copies(self._inference, self.ranges)

    def of(self, tensor: str) -> Sequence[Witness]:
        known, stack, waiting = self._known, [tensor], set[str]()
        while stack:
            name = stack[-1]
            if name in known:
                stack.pop()
            elif name not in waiting:
                waiting.add(name)
                stack += (need for need in self._needs(name) if need and need not in waiting)
            else:
                known[name] = _best(self._found(name))
        return known[tensor]

    def image(self, node: Node, tensors: Sequence[str], values: Interval) -> Sequence[Interval]:
        """Return the outputs of a node, if some inputs hold `values` and the rest are finite."""
        needs = self._operators.needs(node)
        if not any(name in needs for name in tensors):
            return ()
        operands = [values if name in tensors else self._finite(name) for name in needs]
        return self._operators.apply(node, operands)

    def decides(self, condition: str, witness: Witness) -> bool | None:
        """Return what a condition is where a witness holds, or None if that is not known."""
        implied = (found for found in self.of(condition) if found.follows_from(witness.given))
        return next((bool(found.number) for found in implied), None)

    def may_guard(self, condition: str, tensor: str) -> bool:
        """Return whether a condition is made from any input that a tensor is made from."""
        dependence = self._inference.dependence
        return any(dependence.depends_on(tensor, name) for name in dependence.inputs(condition))

    def runs(self, body: Body, witness: Witness) -> bool:
        """Return whether a body runs with the values that a witness needs."""
        while owner := body.owner:
            control = self._control.of(owner)
            if control.branches:
                condition = control.deciders[0]
                side = self.decides(condition, witness)
                if side is None and self.may_guard(condition, witness.tensor):
                    return False
                if side is not None and body is not control.branches[not side]:
                    return False
            body = owner.body
        return True

    def _is_skipped(self, node: Node) -> bool:
        """Return whether the walks end at a node, as it sums products."""
        if not (self._skips_layers and node.is_operator):
            return False
        if node.operation not in self._has_products:
            macs = self._inference.rules.macs(node.domain, node.op_type, node.opset or 1)
            self._has_products[node.operation] = callable(macs)
        return self._has_products[node.operation]

    def _transfers(self, tensor: str) -> list[Transfer]:
        """Return what fills a tensor at the border of a body. A loop is seen in its first trip."""
        node, transfers = self._graph.producers[tensor], self._control.into(tensor)
        return [step for step in transfers if step.body] if node.bodies else [*transfers[:1]]

    def _needs(self, tensor: str) -> Sequence[str]:
        node = self._graph.producers.get(tensor)
        if node is None or self._is_skipped(node):
            return ()
        if node.bodies or not node.is_operator:
            transfers = self._transfers(tensor)
            conditions = self._control.of(node).deciders if node.bodies else ()
            return [*(transfer.source for transfer in transfers), *conditions]
        return self._operators.needs(node) if self._is_followed(tensor) else ()

    def _is_followed(self, tensor: str) -> bool:
        """Return whether a tensor may hold more than a few sizes, which its range describes."""
        value = self._inference.value(tensor)
        return value.integers is None or self._inference.dependence.is_from_data(tensor)

    def _found(self, tensor: str) -> Iterable[Witness]:
        node = self._graph.producers.get(tensor)
        if node is None:
            return ()
        is_constant = self._graph.tensor(tensor).is_constant
        is_fed = not is_constant or tensor in self._inference.sizes.value_ranges
        if not node.is_operator and not node.owner and is_fed:
            return seeds.of_input(self.copies, node, tensor, self.ranges.of(tensor))
        if is_constant:
            return seeds.of_constant(self._inference, node, tensor)
        if node.bodies or not node.is_operator:
            found = [*self._transferred(node, tensor)]
        elif needs := self._needs(tensor):
            found = [*self._computed(node, tensor, needs), *self._placed(node, tensor, needs)]
        else:
            found = [*seeds.of_constant(self._inference, node, tensor)]
        return [*map(self._with_rows, found), *self._remaining(node, tensor, found)]

    def _remaining(self, node: Node, tensor: str, found: Sequence[Witness]) -> Iterator[Witness]:
        """Yield what the range says of a tensor that too few witnesses get through to."""
        dtype = self.copies.dtype(tensor)
        if dtype is not DType.BOOL and any(w.extent is Extent.ALL and w.is_finite for w in found):
            return
        values, reached = self.ranges.of(tensor), {witness.number for witness in found}
        if not found and (number := _only_number(values)) is not None:
            yield Witness(node, tensor, number)
        elif dtype is DType.BOOL:
            missing = (number for number in (0, 1) if number not in reached and number in values)
            yield from (seeds.assumed(node, tensor, number, Extent.SOME) for number in missing)
        elif dtype.is_float and 0 in values and self._inference.dependence.is_from_data(tensor):
            is_explained = self.copies.is_copy(node) or not any(w.is_finite for w in found)
            if not (found and is_explained):
                yield seeds.assumed(node, tensor, 0, Extent.ALL)

    def _transferred(self, node: Node, tensor: str) -> Iterator[Witness]:
        for transfer in self._transfers(tensor):
            assert transfer.body and transfer.body.owner
            carried = self._control.of(transfer.body.owner).carried
            for witness in self._known.get(transfer.source, ()):
                step = replace(witness, node=node, tensor=tensor, operands=(witness,))
                states = dict(witness.given)
                if any(state.argument == tensor for state in carried):
                    yield replace(step, given=witness.given | {(tensor, witness.number)})
                elif node.bodies and not self.runs(transfer.body, witness):
                    continue
                elif not witness.is_finite or all(
                    states.get(state.argument, witness.number) == witness.number
                    for state in carried
                ):  # else later trips may give another number
                    yield step

    def _computed(self, node: Node, tensor: str, needs: Sequence[str]) -> Iterator[Witness]:
        """Yield the result of each choice of witnesses for the operands that gives one number."""
        output, is_copy = node.outputs.index(tensor), Trait.COPIES in self._inference.traits(node)
        # A test may be there to catch NaN. Elsewhere, NaN in another operand is another fault.
        is_test = self.copies.dtype(tensor) is DType.BOOL
        any_value = self.ranges.of if is_test else self._finite
        for choice in self._choices(node, needs):
            chosen = tuple(filter(None, choice.operands))
            if not chosen or self._is_contradicted(needs, choice):
                continue
            operands = [
                Interval.of(witness.number) if witness else any_value(name)
                for name, witness in zip(needs, choice.operands)
            ]
            result = self._operators.apply(node, operands)[output]
            is_exact = len(chosen) == sum(map(bool, needs))
            number = _only_number(result) if is_copy else _number(result, chosen, is_exact)
            if number is None:
                continue
            extent = min(self._extent(node, witness) or Extent.SOME for witness in chosen)
            is_assumed, pattern = any(witness.is_assumed for witness in chosen), choice.pattern
            if is_assumed and is_test:
                # That one element meets a threshold is likely. That all do is not.
                extent, pattern = Extent.SOME, pattern or tensor
            yield Witness(node, tensor, number, extent, choice.given, pattern, is_assumed, chosen)

    def _choices(self, node: Node, needs: Sequence[str]) -> list[_Choice]:
        if len(needs) > _MOST_OPERANDS:
            return []
        choices, is_product = [_Choice()], node.op_type == "Mul"
        for name in needs:
            options: list[Witness | None] = [
                witness
                for witness in self._known.get(name, ())
                if not isnan(witness.number) and self._extent(node, witness) is not None
            ]
            if all(witness and witness.given for witness in options):
                options.insert(0, None)
            longer = (
                choice.extended(option, is_product) for choice in choices for option in options
            )
            choices = [*filter(None, longer)][:_MOST_CHOICES]
        return choices

    def _is_contradicted(self, needs: Sequence[str], choice: _Choice) -> bool:
        """Return whether what is given makes an operand hold another number than was chosen."""
        return any(
            (witness is None or other.number != witness.number) and other.follows_from(choice.given)
            for name, witness in zip(needs, choice.operands)
            if witness is None or witness.is_assumed
            for other in self._known.get(name, ())
        )

    def _extent(self, node: Node, operand: Witness) -> Extent | None:
        """Return the elements of the result that see only those of a witness, if any do."""
        traits = self._inference.traits(node)
        if operand.extent is Extent.ALL or Trait.ELEMENTWISE in traits:
            return operand.extent
        axes = self._inference.axes(node)
        slot = node.inputs.index(operand.tensor)
        term = axes.input(slot) if axes else Whole.DATA
        last = self._graph.shape(node.outputs[0]).rank - 1 if axes else 0
        if not axes or isinstance(term, Whole) or not term:
            return Extent.SOME if Trait.VIEW in traits else None
        links = [axes.targets(slot, axis) for axis in range(len(term))]
        is_kept = [any(link.use is Use.KEPT for link in targets) for targets in links]
        has_row = operand.extent is Extent.ROW
        is_repeated = node.op_type in ("Expand", "Tile")
        if Trait.VIEW in traits or is_repeated or all(is_kept):
            stays_last = is_repeated or any(link.to == last for link in links[-1])
            return Extent.ROW if has_row and stays_last else Extent.SOME
        if has_row and all(is_kept[:-1]):  # it works on each row alone
            return Extent.ROW if any(link.to == last for link in links[-1]) else Extent.SOME
        # A cut may leave a number out, but a mask is stored to be used.
        return Extent.SOME if self.copies.is_copy(node) and operand.is_extreme else None

    def _placed(self, node: Node, tensor: str, needs: Sequence[str]) -> Iterator[Witness]:
        """Yield the numbers that a node puts into only some places of its result."""
        if node.op_type == "Trilu":
            yield from seeds.of_triangle(self.copies, node, self._known.get(needs[0], ()))
        elif node.op_type == "Range" and (start := self.ranges.of(needs[0]).number) is not None:
            yield seeds.in_places(node, tensor, start)
        elif node.op_type in ("MatMul", "Gemm"):
            yield from self._weighted(node, tensor, needs)
        elif node.op_type in ("Concat", "Pad"):
            for name in needs if node.op_type == "Concat" else needs[::2]:
                for part in self._known.get(name, ()):
                    if not isnan(part.number):
                        yield seeds.in_places(node, tensor, part.number, part)

    def _weighted(self, node: Node, tensor: str, needs: Sequence[str]) -> Iterator[Witness]:
        """Yield the extreme columns of a product of one number with a small stored matrix."""
        weights = self._graph.small_constant(needs[1])
        if weights is None or weights.ndim != 2 or not weights.size or weights.dtype.kind != "f":
            return
        means = weights.mean(axis=int(node.attribute("transB", 0)), dtype=float)
        for witness, mean in product(self._known.get(needs[0], ()), (means.min(), means.max())):
            if witness.extent is Extent.ALL and witness.is_finite and abs(mean) < inf:
                factors = map(Interval.of, (witness.number, float(mean)))
                (result,) = self._operators.apply(node, [*factors, *map(self._finite, needs[2:])])
                if number := _number(result, [witness], is_exact=False):
                    yield seeds.in_places(node, tensor, number, witness)

    def _with_rows(self, witness: Witness) -> Witness:
        """Where the last axis has one element, each element is a row."""
        if witness.extent is not Extent.SOME or witness.is_assumed:
            return witness
        shape = self._inference.value(witness.tensor).shape
        is_column = shape.has_rank and shape.dims[-1:] == (1,)
        return replace(witness, extent=Extent.ROW) if is_column else witness

    def _finite(self, tensor: str) -> Interval | None:
        if not tensor:
            return None
        values = self.ranges.of(tensor)
        return values.finite if values.has_finite else UNBOUNDED


def _only_number(values: Interval) -> float | None:
    flagged = [number for number, flag in zip((nan, -inf, inf), values[2:]) if flag]
    return flagged[0] if len(flagged) == 1 and not values.has_finite else values.number


def _number(result: Interval, operands: Sequence[Witness], is_exact: bool) -> float | None:
    """Return the number that a result stands for. If `is_exact`, each operand was a number."""
    are_finite = all(operand.is_finite for operand in operands)
    if (
        result.is_finite
        and not is_exact
        and abs(result).low > max(_LARGE, 10 * (result.high - result.low))
    ):
        return min(result.low, result.high, key=abs)  # a small term makes no difference
    if (result.has_finite and are_finite) or not (is_exact or are_finite) or result == ANYTHING:
        return _only_number(result)
    if result.minus_inf and result.plus_inf:  # a division by 0 leaves the sign open
        has_zero = any(not operand.number for operand in operands)
        return (-inf if operands[0].number < 0 else inf) if has_zero else None
    if result.may_be_inf:
        return inf if result.plus_inf else -inf
    return nan if result.nan else result.number


def _best(witnesses: Iterable[Witness]) -> Sequence[Witness]:
    """Return the witnesses that no other makes needless, the most telling first."""

    def rank(witness: Witness) -> tuple[bool, bool, int, int]:
        is_ordinary = not witness.is_extreme and witness.number != 0
        return witness.is_finite, is_ordinary, len(witness.given), -witness.extent

    kept: dict[Hashable, list[Witness]] = {}
    for witness in sorted(witnesses, key=rank):
        same = kept.setdefault(None if isnan(witness.number) else witness.number, [])
        if not any(old.given <= witness.given and old.extent >= witness.extent for old in same):
            same.append(witness)
    # One witness of each number comes before the second of any.
    turns = ((turn, witness) for same in kept.values() for turn, witness in enumerate(same))
    return [witness for _, witness in sorted(turns, key=lambda pair: pair[0])][:_MOST_WITNESSES]
