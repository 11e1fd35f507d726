"""The numbers of a contract as JSON."""

from dataclasses import asdict
from typing import Any

from shapeir.analysis.contract.numbers import Numbers, Tie
from shapeir.dims.conditions import Relation
from shapeir.dims.sets import IntegerSet

_SIGNS = {Relation.GE: ">=", Relation.EQ: "==", Relation.NE: "!="}


def limits_json(numbers: Numbers) -> dict[str, Any]:
    dims = {name: _dim(sizes, numbers.ties.get(name)) for name, sizes in numbers.sizes.items()}
    for name, shape in numbers.inputs.items():
        for axis, dim in enumerate(shape or ()):
            if isinstance(dim, str) and dim in dims:
                dims[dim]["axes"].append({"input": name, "axis": axis})
    return {
        "complete": numbers.is_complete,
        "inputs": dict(numbers.inputs),
        "dims": dims,
        "sums": [{**asdict(found), "relation": _SIGNS[sign]} for found, sign in numbers.sums],
    }


def _dim(sizes: IntegerSet, tie: Tie | None) -> dict[str, Any]:
    return {
        "low": sizes.low,
        "high": sizes.high,
        "step": sizes.period,
        "residues": sorted(sizes.residues),
        "exceptions": sorted(sizes.exceptions),
        "axes": [],
        "tie": {**asdict(tie.equals), "required": tie.is_required} if tie else None,
    }
