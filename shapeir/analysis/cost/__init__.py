"""The parameters, multiply-accumulates and live memory of a model."""

from shapeir.analysis.cost.result import Costs
from shapeir.analysis.cost.work import MacTable
from shapeir.analysis.layout.engines import Engine
from shapeir.analysis.layout.plan import Plan
from shapeir.analysis.layout.planning import layout_plan
from shapeir.analysis.manager import Analyses
from shapeir.tensor import Layout

__all__ = ["Costs", "MacTable", "costs"]


def costs(analyses: Analyses, choice: Layout | Engine | None = None, *tables: MacTable) -> Costs:
    """Count the costs, with the padding of a layout or an engine if one is chosen."""
    from shapeir.analysis.cost.ledger import Ledger  # most checks never need it

    plan = analyses.get(layout_plan, choice) if choice else Plan()
    return Ledger(analyses.inference, plan, tables).costs()
