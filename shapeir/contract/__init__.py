"""The input contract: the sizes at which a model works."""

from shapeir.contract.contract import Contract
from shapeir.contract.lines import Line
from shapeir.contract.terms import Clause, Terms

__all__ = ["Clause", "Contract", "Line", "Terms"]
