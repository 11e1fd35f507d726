"""Counts parameters, multiply-accumulates and live memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from shapeir.plugin import Context, MacTable, Pass

if TYPE_CHECKING:
    from shapeir_passes.costs.result import Costs


@dataclass(frozen=True)
class Cost(Pass["Costs"]):
    """Counts parameter bytes, multiply-accumulates and the peak of activation memory."""

    requires = ("shape-inference", "layout-padding")
    by_default = False

    def run(self, context: Context) -> Costs:
        from shapeir_passes.costs.ledger import costs

        plan, tables = context.result("layout-padding"), context.registry.find(MacTable)
        return context.analyses.get(costs, plan.layout, plan.engine, *tables)
