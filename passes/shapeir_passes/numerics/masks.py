"""Decides whether a mask can have one truth value all along a row."""

import numpy as np

from shapeir.plugin import Node, Trait
from shapeir_passes.numerics.fills import triangle_has_row
from shapeir_passes.numerics.flow import CASTS, MOST_STEPS, Flow

COMPARISONS = {
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}


class Masks:
    """Looks for a witness, so a mask that it does not understand has no such row."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._found: dict[tuple[str, bool, bool], Node | None] = {}

    def witness(
        self, mask: str, is_true: bool, has_rows: bool = True, steps: int = MOST_STEPS
    ) -> Node | None:
        """Return the input or the pattern that can make a whole row true, or a whole row false.

        `has_rows` says that the rows of this tensor are still those of the final mask.
        """
        key = (mask, is_true, has_rows)
        if key not in self._found:
            node = self._flow.producer(mask)
            if node is None or not steps:
                return None
            self._found[key] = self._search(node, is_true, has_rows, steps - 1)
        return self._found[key]

    def _search(self, node: Node, is_true: bool, has_rows: bool, steps: int) -> Node | None:
        flow = self._flow

        def follow(mask: str, value: bool = is_true) -> Node | None:
            return self.witness(mask, value, has_rows, steps)

        if node.op_type == "input":
            low, high = flow.bounds(node.outputs[0])
            is_possible = (low, high) != (0, 0) if is_true else low <= 0 <= high
            return node if is_possible and node.owner is None else None
        if (data := flow.data(node)) is not None:
            matches = (np.atleast_1d(data) != 0) == is_true
            return node if matches.all() or (has_rows and matches.all(-1).any()) else None
        match node.op_type, node.inputs:
            case ("Not", [x]):
                return follow(x, not is_true)
            case ("Sub", [one, x]) if flow.number(one) == 1:
                return follow(x, not is_true)
            case ("Sub", [x, one]) if flow.number(one) == 1:
                return follow(x, not is_true)
            case ("And" | "Mul" | "Min" | "Or" | "Add" | "Max" | "Concat", operands):
                found = [*map(follow, operands)]
                is_product = node.op_type in ("And", "Mul", "Min")
                needs_all = node.op_type == "Concat" or is_product == is_true
                return None if needs_all and not all(found) else next(filter(None, found), None)
            case ("Where", [mask, if_true, if_false]):
                for side, branch, other in ((True, if_true, if_false), (False, if_false, if_true)):
                    if self._is_always(other, is_true) and (found_in := follow(branch)):
                        return found_in
                    if self._is_always(branch, is_true) and (found_in := follow(mask, side)):
                        return found_in
            case ("Trilu", [x, *_]):
                if is_true:
                    return (
                        follow(x) if has_rows and triangle_has_row(flow, node, kept=True) else None
                    )
                return node if has_rows and triangle_has_row(flow, node, kept=False) else follow(x)
            case (op_type, [_, _]) if op_type in COMPARISONS:
                return self._compared(node, is_true, has_rows, steps)
            case (op_type, [x, *_]) if flow.moves(node):
                keeps_rows = op_type in (*CASTS, "Expand") or Trait.VIEW in flow.inference.traits(
                    node
                )
                return self.witness(x, is_true, has_rows and keeps_rows, steps)
        return None

    def _is_always(self, tensor: str, is_true: bool) -> bool:
        number = self._flow.number(tensor)
        return number is not None and bool(number) == is_true

    def _compared(self, node: Node, is_true: bool, has_rows: bool, steps: int) -> Node | None:
        flow, compare = self._flow, COMPARISONS[node.op_type]
        sources = [*map(flow.source, node.inputs)]
        if sources[0] is sources[1]:
            # If an order of positions includes the diagonal, it includes the first or last row.
            is_order = sources[0] and sources[0].op_type == "Range" and node.op_type != "Equal"
            return node if has_rows and is_order and compare(0, 0) == is_true else None
        for slot, tensor in enumerate(node.inputs):
            source, other = sources[slot], sources[1 - slot]
            if source is None or other is None:
                return None

            def holds(value: float, against: float, slot: int = slot) -> bool:
                operands = (against, value) if slot else (value, against)
                return bool(compare(*operands)) == is_true

            if (number := flow.number(node.inputs[1 - slot])) is not None:
                low, high = flow.bounds(tensor)
                if source.op_type == "input":
                    values = (low, high, min(max(number, low), high))
                    return source if any(holds(value, number) for value in values) else None
                flags = [flag for flag in (False, True) if holds(flag, number)]
                return self.witness(tensor, flags[0], has_rows, steps) if len(flags) == 1 else None
            if source.op_type == "input" and self._counts_from_0(other):
                # The input is a length or a position, of which the least sensible one is 0.
                least = max(flow.bounds(tensor)[0], 0)
                return source if holds(least, 0) and holds(least, np.inf) else None
        return None

    def _counts_from_0(self, node: Node) -> bool:
        if node.op_type == "Range":
            return self._flow.number(node.inputs[0]) == 0
        data = self._flow.data(node)
        return data is not None and np.array_equal(data.ravel(), np.arange(data.size))
