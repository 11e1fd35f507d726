"""`report.cost`: the totals, the shares of operators and nodes, and the largest size that fits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from heapq import nlargest
from math import inf
from typing import NamedTuple

from shapeir.analysis.contract import Contract
from shapeir.analysis.contract.ceilings import is_rising
from shapeir.analysis.contract.limits import LARGEST_SIZE, largest, worst_case
from shapeir.analysis.cost.result import Caveat, Costs, Effect, Fork, NodeCost
from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, negate, symbols_in, total, truth
from shapeir.dims.sets import IntegerSet
from shapeir.dims.solving import solve
from shapeir.errors import OptionError
from shapeir.session.scale import Scale
from shapeir.session.spellings import parse_bytes
from shapeir.wording import listed, suggestion

_HEAVIEST = 10
_MOST_CASES = 64


class OperatorShare(NamedTuple):
    """What all the nodes of one operator type cost."""

    op_type: str
    nodes: int
    macs: Dim
    parameter_bytes: int
    output_bytes: Dim


class NodeShare(NamedTuple):
    """What one node costs."""

    node: str
    op_type: str
    macs: Dim
    parameter_bytes: int
    output_bytes: Dim


class Inexact(NamedTuple):
    """Why a total is no exact formula of the input dims."""

    total: str
    effect: str
    message: str


class CostReport:
    """What `shapeir cost` prints. A size is an `int`, or a formula of the input dims."""

    def __init__(self, costs: Costs, inference: Inference, contract: Contract) -> None:
        self.costs, self._inference, self._contract = costs, inference, contract
        self._scale = Scale()
        self.parameter_bytes, self.macs = costs.parameter_bytes, costs.macs
        self.peak_activation_bytes = costs.peak_activation_bytes
        self.peak_node = costs.peak_node.key if costs.peak_node else None
        self.exact = not costs.caveats
        self.caveats = tuple(
            Inexact(caveat.total.value, caveat.effect.value, explained(caveat))
            for caveat in costs.caveats
        )

    @cached_property
    def operators(self) -> Sequence[OperatorShare]:
        """Each operator type: those with the most work first, then those with the most bytes."""
        groups: dict[str, list[NodeCost]] = {}
        for entry in self.costs.nodes:
            groups.setdefault(entry.node.operator, []).append(entry)
        shares = (
            OperatorShare(
                operator,
                len(group),
                total(entry.macs for entry in group),
                sum(entry.parameter_bytes for entry in group),
                total(entry.output_bytes for entry in group),
            )
            for operator, group in groups.items()
        )
        return tuple(sorted(shares, key=self._weight, reverse=True))

    @cached_property
    def heaviest(self) -> Sequence[NodeShare]:
        """The ten nodes with the most work, and then those with the most bytes."""
        entries = nlargest(_HEAVIEST, self.costs.nodes, key=self._weight)
        return tuple(NodeShare(entry.node.key, entry.node.op_type, *entry[1:]) for entry in entries)

    def largest(self, dim: str, budget: str | int) -> int | None:
        """Return the largest size of `dim` that works and fits in `budget`, or None if none does.

        Raises `ShapeirError` if that cannot be told, as when another dim has no bound.
        """
        contract, inference, costs = self._contract.meant, self._inference, self.costs
        limit = parse_bytes(budget)
        if isinstance(inference.dims.get(dim), int):
            raise OptionError(f"--largest needs '{dim}' left open, but it is pinned")
        if dim not in inference.dims:
            raise OptionError(f"the inputs have no dim '{dim}': {suggestion(dim, inference.dims)}")
        if inference.fails or contract.is_empty:
            return None
        tie = contract.terms.ties.get(dim)
        if isinstance(tie, int):
            raise OptionError(
                f"--largest needs '{dim}' left open, but the other dims make it {tie}"
            )
        if tie is not None and not is_rising(tie):
            raise OptionError(
                f"'{dim}' is tied to {tie}: ask for the largest of a dim in that formula"
            )
        least = worst_case(contract, costs.memory, {dim: contract.sizes_of(dim).low})
        if least.open_dims and least.bound == inf:
            raise OptionError(
                f"the largest {dim} depends on {listed(least.open_dims)}: "
                f"give each a size or a range, as in --dim {least.open_dims[0]}=128"
            )
        if costs.left_out or least.bound == inf:
            reasons = "; ".join(
                caveat.reason for caveat in costs.left_out or costs.caveats_on_memory
            )
            raise OptionError(
                f"cannot find the largest {dim}, because the memory has no known upper limit: "
                f"{reasons}"
            )
        cases = _cases(contract.sizes_of(dim), dim, costs.forks)
        fitting = (largest(contract, costs.memory, limit, dim, sizes) for sizes in cases)
        found = max((size for size in fitting if size is not None), default=None)
        if found is not None and found > LARGEST_SIZE // 2:
            raise OptionError(f"there is no largest {dim}: the memory does not grow with it")
        return found

    def _weight(self, cost: OperatorShare | NodeCost) -> tuple[int, int]:
        return self._scale(cost.macs), cost.parameter_bytes + self._scale(cost.output_bytes)

    def __repr__(self) -> str:
        return f"<CostReport {self.parameter_bytes:,} parameter bytes, {self.macs} macs>"


def _cases(sizes: IntegerSet, dim: str, forks: Sequence[Fork]) -> list[IntegerSet]:
    """Split the sizes by the Ifs that `dim` decides, since the memory may fall at each."""
    cases = [sizes]
    for test in dict.fromkeys(truth(fork.condition or 0) for fork in forks):
        symbols = [*symbols_in(test)]
        if [found.name for found in symbols] == [dim] and len(cases) < _MOST_CASES:
            sides = (test, negate(test))
            parts = (solve(side, symbols[0], case) or case for case in cases for side in sides)
            cases = [part for part in dict.fromkeys(parts) if not part.is_empty]
    return cases


def explained(caveat: Caveat) -> str:
    more = f" and {len(caveat.nodes) - 1:,} more" if caveat.nodes[1:] else ""
    place = f" (at {caveat.nodes[0].key}{more})" if caveat.nodes else ""
    lead = {Effect.TOO_SMALL: "may be more, as ", Effect.TOO_LARGE: "may be less, as "}
    return f"{lead.get(caveat.effect, '')}{caveat.reason}{place}"
