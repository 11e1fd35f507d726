"""The parameters, multiply-accumulates and live memory of a model."""

from shapeir.analysis.cost.result import Costs
from shapeir.analysis.cost.tables import MacTable
from shapeir.analysis.layout.engines import Engine
from shapeir.analysis.manager import Analyses
from shapeir.tensor import Layout

__all__ = ["Costs", "MacTable", "costs"]


def costs(analyses: Analyses, layout: Layout, engine: Engine | None, *tables: MacTable) -> Costs:
    """Count the costs of a graph whose shapes are padded for that layout or engine."""
    from shapeir.analysis.cost.ledger import Ledger  # most checks never need it

    return Ledger(analyses.inference, tables).costs(layout != Layout.NDARRAY)
