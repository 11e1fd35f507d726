"""Counts parameters, multiply-accumulates and live memory."""

from dataclasses import dataclass

from shapeir.plugin import Context, Costs, MacTable, Pass, costs


@dataclass(frozen=True)
class Cost(Pass[Costs]):
    """Counts parameter bytes, multiply-accumulates and the peak of activation memory."""

    requires = ("shape-inference", "layout-padding")
    by_default = False

    def run(self, context: Context) -> Costs:
        plan, tables = context.result("layout-padding"), context.registry.find(MacTable)
        return context.analyses.get(costs, plan.layout, plan.engine, *tables)
