"""The input contract: the sizes at which a model works."""

from shapeir.analysis.contract.contract import Contract
from shapeir.analysis.contract.lines import Line
from shapeir.analysis.contract.samples import Sampler
from shapeir.analysis.contract.terms import Clause, Terms

__all__ = ["Clause", "Contract", "Line", "Sampler", "Terms"]
