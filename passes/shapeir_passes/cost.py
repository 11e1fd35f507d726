"""Counts parameters, multiply-accumulates and live memory."""

from dataclasses import dataclass

from shapeir.plugin import Context, Costs, Layout, MacTable, Pass, costs


@dataclass(frozen=True)
class Cost(Pass[Costs]):
    """Counts parameter bytes, multiply-accumulates and the peak of activation memory."""

    requires = ("shape-inference", "layout-padding")
    by_default = False

    def run(self, context: Context) -> Costs:
        plan, tables = context.result("layout-padding"), context.registry.find(MacTable)
        choice = plan.engine or (None if plan.layout == Layout.NDARRAY else plan.layout)
        return context.analyses.get(costs, choice, *tables)
