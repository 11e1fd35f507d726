"""The sizes that a reader can type, and the conditions that judge them."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import Any

from shapeir.analysis.contract.contract import Contract
from shapeir.analysis.contract.samples import typical
from shapeir.analysis.contract.search import example
from shapeir.analysis.contract.terms import Clause
from shapeir.analysis.shapes import Inference
from shapeir.dims import Condition, Dim, Expr, Origin, Symbol, all_of, any_of, origin_of, symbols_in
from shapeir.dims.conditions import Junction
from shapeir.dims.sets import IntegerSet
from shapeir.inference import Requirement
from shapeir.reports.amounts import formula
from shapeir.reports.page.structure import Structure
from shapeir.reports.page.tables import Tables
from shapeir.session.report import Report
from shapeir.wording import printable

_LONGEST_CONDITION = 300
_MOST_WISHES = 16


def size_fields(report: Report, structure: Structure, tables: Tables) -> dict[str, Any]:
    inference = report.inference
    near = typical(inference.declared.values())
    contract = report.passes.analyses.contract  # it has sizes even if the model cannot load
    working = {} if inference.fails else _start(contract, near)
    follows = _definitions(contract)
    dims = [
        _field(name, dim, inference, working.get(name, near.get(name, 1)), tables)
        | _following(follows.get(name), name in inference.ties, tables)
        for name, dim in inference.dims.items()
    ]
    elements = (unknown for symbols in inference.input_elements.values() for unknown in symbols)
    needs = () if inference.fails else inference.requirements
    return {
        "dims": dims
        + [_field(element.name, element, inference, None, tables) for element in elements],
        "clauses": [_clause(need, inference, structure, tables) for need in needs],
        "fails": inference.fails or report.contract.is_empty,
        "partial": report.contract.is_partial,
    }


def _start(contract: Contract, near: Mapping[str, int]) -> Mapping[str, int]:
    """Return working sizes that, as far as may be, work in whichever branch a value chooses."""
    terms = contract.meant.terms
    guarded = (clause for clause in terms.clauses if clause.origin > Origin.INPUT)
    asked = dict.fromkeys(_on_sizes(clause.condition) for clause in guarded)
    wishes = [wish for wish in asked if wish is not None]
    # Branches may want different sizes, so if not all wishes can be met, the first ones are.
    for wish in (all_of(*wishes), *wishes[:_MOST_WISHES]) if wishes else ():
        stricter = replace(terms, clauses=[*terms.clauses, Clause(wish, "", "")])
        if wish is not False and (found := example(stricter, {}, near)):
            terms, near = stricter, found
    return contract.example(near=near) or {}


def _on_sizes(condition: Condition) -> Condition | None:
    """Return what a condition asks of the input dims where no value or data excuses them."""
    if origin_of(*symbols_in(condition)) <= Origin.INPUT:
        return condition
    if not isinstance(condition, Junction):
        return None
    parts = [part for part in map(_on_sizes, condition.parts) if part is not None]
    return (all_of if condition.needs_all else any_of)(*parts) if parts else None


def _field(
    name: str, dim: Dim, inference: Inference, start: int | None, tables: Tables
) -> dict[str, Any]:
    """Describe the input for one dim. With no `start` it is a value, and may stay empty."""
    names = {"name": name, "label": printable(name)}
    if not isinstance(dim, Symbol):
        return {**names, "start": str(dim), "pinned": True}
    low, high = dim.bounds
    sizes = inference.given.get(name) or IntegerSet(int(low), None if high == inf else int(high))
    if start is not None and start not in sizes:
        start = sizes.nearest(start)[0]
    return {
        **names,
        "start": None if start is None else str(start),
        "low": str(sizes.low),
        "high": None if sizes.high is None else str(sizes.high),
        "step": str(sizes.period),
    }


def _following(definition: Expr | None, is_given: bool, tables: Tables) -> dict[str, Any]:
    if definition is None:
        return {}
    follows = [tables.formula(definition), printable(formula(definition))]
    return {"follows": follows, "isTieGiven": is_given}


def _definitions(contract: Contract) -> Mapping[str, Expr]:
    """Return the formula of each dim that the contract defines by dims that have none."""
    inference = contract.inference
    if inference.fails or contract.is_empty:
        return {}
    symbols = {name: dim for name, dim in inference.dims.items() if isinstance(dim, Symbol)}
    meant = contract.writer.meant.solution
    found = {}
    for name, dim in symbols.items():
        is_meant = dim in meant.defined and name not in inference.ties
        definition = meant.definition(dim) if is_meant else _definition(dim, inference)
        if isinstance(definition, Expr):
            found[name] = definition
    return {
        name: definition
        for name, definition in found.items()
        if not any(symbol.name in found for symbol in definition.symbols)
    }


def _definition(dim: Symbol, inference: Inference) -> Expr | None:
    """Return the formula of other input dims that this one must equal, if there is one."""
    if inference.fails or dim.origin is not Origin.INPUT:
        return None
    simplify = inference.facts.simplify
    found = simplify(inference.ties.get(dim.name, dim))
    if found is dim or isinstance(found, int) or found.origin is not Origin.INPUT:
        return None
    return found if all(simplify(unknown) is unknown for unknown in found.symbols) else None


def _clause(
    requirement: Requirement, inference: Inference, structure: Structure, tables: Tables
) -> dict[str, Any]:
    node, holds = requirement.node, requirement.holds
    text = str(holds)
    dims = (*requirement.dims, *map(inference.facts.simplify, requirement.dims))  # as in shapes
    return {
        "holds": tables.formula(holds),
        "node": structure.nodes[node.key],
        "from": structure.start_of(node),
        "need": tables.text(requirement.need),
        "text": tables.text(text if len(text) <= _LONGEST_CONDITION else ""),
        "dims": [tables.formula(dim) for dim in dims if isinstance(dim, Expr)],
    }
