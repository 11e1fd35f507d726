"""Where two runs part for good.

`pair_by_values` says which tensors are twins and how far apart they are, and `locate` finds the
start from any such pairs. A caller that knows the twins makes its own, with `relative_error`.
"""

from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.divergence.distance import relative_error
from shapeir.commands.verify.divergence.locating import Divergence, follow, locate
from shapeir.commands.verify.divergence.pairing import Pair, pair_by_values
from shapeir.commands.verify.divergence.wording import as_json, placed

__all__ = [
    "Dataflow",
    "Divergence",
    "Pair",
    "as_json",
    "follow",
    "locate",
    "pair_by_values",
    "placed",
    "relative_error",
]
