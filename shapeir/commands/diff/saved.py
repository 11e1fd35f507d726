"""The saved form of a release: the JSON that `shapeir contract` writes."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import Any

from shapeir.analysis.contract import Clause, Terms
from shapeir.commands.diff import schema
from shapeir.commands.diff.release import Release, Witness
from shapeir.commands.diff.values import FormulaRange
from shapeir.dims import Dim, Origin, Symbol, parse_dim, symbol
from shapeir.dims.parsing import parse_condition
from shapeir.dims.printing import format_condition, format_size, is_plain_name
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.errors import UnreadableModelError
from shapeir.findings import Severity
from shapeir.graph.declarations import MAX_RANK, Names, identifier
from shapeir.session.baseline import Entry
from shapeir.tensor import DType, MapType, OptionalType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES
from shapeir.validation import validated

FORMAT = "shapeir-contract"
VERSION = 1

_AGAIN = "save it again with `shapeir contract MODEL -o FILE`"


def release_fields(release: Release) -> dict[str, Any]:
    """Return the fields of the saved form."""
    terms, writer = release.terms, _Writer(release.terms.domains)
    body = {
        "inputs": [
            {
                "name": name,
                **writer.type(kind),
                "optional": name in terms.optional,
                "elements": [*map(writer.dim, release.elements.get(name, ()))],
                "value": [*map(repr, release.values[name])] if name in release.values else None,
            }
            for name, kind in terms.inputs.items()
        ],
        "outputs": [
            {"name": name, **writer.type(kind), "declared": writer.dims(release.declared.get(name))}
            for name, kind in terms.outputs.items()
        ],
        "clauses": [*map(writer.clause, terms.clauses)],
        "values": {
            name: {"low": values.start, "high": values.stop - 1}
            for name, values in release.ranges.items()
        },
        "value_formulas": [
            {"input": name, "low": writer.dim(low), "high": writer.dim(high)}
            for name, low, high in release.formula_ranges or ()
        ],
        "opsets": dict(release.opsets),
        "ir_version": release.ir_version,
        "cost": {name: writer.dim(total) for name, total in release.cost.items()},
        "independent_along": [
            {"input": name, "axis": axis} for name, axis in release.independent_along
        ],
        "witnesses": None if release.witnesses is None else [*map(vars, release.witnesses)],
        "errors": [
            {"code": error.code, "node": error.node, "message": error.message, "facts": error.facts}
            for error in release.errors
        ],
    }
    head = {"version": VERSION, "format": FORMAT, "works": release.works}
    return {**head, "dims": writer.table(), **body}


def release_from(fields: object) -> Release:
    """Return the release that parsed JSON describes, or raise `UnreadableModelError`."""
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise UnreadableModelError(f"is JSON, but not a saved contract; {_AGAIN}")
    version = fields.get("version")
    if isinstance(version, int) and version > VERSION:
        raise UnreadableModelError(
            f"is a contract of version {version}, but only {VERSION} can be read; upgrade shapeir"
        )
    try:
        if version != VERSION:
            raise ValueError("it has no valid 'version'")
        return _Reader().release(validated(fields, schema.SavedContract))
    except KeyError as error:
        raise damaged(f"{error} is missing") from None
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise damaged(str(error)) from None


def as_saved(release: Release) -> Release:
    """Return `release` as it would be read back, so that a model and its file compare alike."""
    return release_from(release_fields(release))


def damaged(reason: str) -> UnreadableModelError:
    return UnreadableModelError(f"is a damaged contract ({reason[:200]}); {_AGAIN}")


class _Writer:
    """Writes formulas over plain identifiers, so that no name of a dim can be misread."""

    def __init__(self, domains: Mapping[Symbol, IntegerSet]) -> None:
        self._domains = domains
        self._names = Names(())
        self._aliases: dict[Symbol, Symbol] = {}
        self._rename = Substitution(self._alias)
        for unknown in sorted(domains, key=lambda unknown: not is_plain_name(unknown.name)):
            self._alias(unknown)

    def _alias(self, unknown: Symbol) -> Symbol:
        if unknown not in self._aliases:
            name = unknown.name if is_plain_name(unknown.name) else identifier(unknown.name)
            name = self._names.claim(name if is_plain_name(name) else f"{name}_")
            low, high = unknown.bounds
            limit = None if high == inf else int(high)
            self._aliases[unknown] = symbol(name, int(low), limit, unknown.origin)
        return self._aliases[unknown]

    def table(self) -> list[dict[str, Any]]:
        others = (unknown for unknown in self._aliases if unknown not in self._domains)
        return [*map(self._entry, (*self._domains, *others))]

    def _entry(self, unknown: Symbol) -> dict[str, Any]:
        low, high = unknown.bounds
        sizes = self._domains.get(unknown)
        return {
            "id": self._aliases[unknown].name,
            "name": unknown.name,
            "origin": unknown.origin.name.lower(),
            "low": int(low),
            "high": None if high == inf else int(high),
            "step": sizes.period if sizes else 1,
        }

    def dim(self, dim: Dim | None) -> int | str | None:
        is_blank = dim is None or (not isinstance(dim, int) and VARIES in dim.symbols)
        return None if dim is None or is_blank else format_size(self._rename(dim))

    def dims(self, dims: tuple[Dim | None, ...] | None) -> list[int | str | None] | None:
        return None if dims is None else [*map(self.dim, dims)]

    def clause(self, clause: Clause) -> dict[str, str]:
        condition = format_condition(self._rename.condition(clause.condition))
        return {"condition": condition, "node": clause.node, "need": clause.need}

    def type(self, kind: Type) -> dict[str, Any]:
        match kind:
            case SequenceType():
                return {"sequence": self.type(kind.element), "length": self.dim(kind.length)}
            case MapType():
                return {"key": str(kind.key), "map": self.type(kind.value)}
            case OptionalType():
                return {"maybe": self.type(kind.element)}
        return {"dtype": str(kind.dtype), "shape": self.dims(kind.dims if kind.has_rank else None)}


class _Reader:
    """Raises `ValueError` with what is wrong, or `KeyError` with what is missing."""

    def __init__(self) -> None:
        self._aliases: dict[str, Symbol] = {}
        self._symbols: dict[Symbol, Symbol] = {}
        self._domains: dict[Symbol, IntegerSet] = {}
        self._rename = Substitution(self._original)

    def release(self, saved: schema.SavedContract) -> Release:
        for entry in saved["dims"]:
            self._declare(entry)
        inputs = {entry["name"]: entry for entry in saved["inputs"]}
        outputs = {entry["name"]: entry for entry in saved["outputs"]}
        terms = Terms(
            {name: self._type(entry) for name, entry in inputs.items()},
            {name: self._type(entry) for name, entry in outputs.items()},
            self._domains,
            [*map(self._clause, saved["clauses"])],
            frozenset(name for name, entry in inputs.items() if entry["optional"]),
        )
        elements = {name: entry["elements"] for name, entry in inputs.items()}
        values = {name: entry["value"] for name, entry in inputs.items()}
        declared = {name: entry["declared"] for name, entry in outputs.items()}
        ranges, batch = saved.get("values", {}), saved.get("independent_along", [])
        formulas = [
            FormulaRange(entry["input"], self._dim(entry["low"]), self._dim(entry["high"]))
            for entry in saved.get("value_formulas", [])
        ]
        return Release(
            terms,
            {name: [*map(self._element, sizes)] for name, sizes in elements.items() if sizes},
            {name: tuple(map(_number, texts)) for name, texts in values.items() if texts},
            {name: self._claims(sizes) for name, sizes in declared.items() if sizes is not None},
            saved["opsets"],
            saved["ir_version"],
            {name: self._dim(total) for name, total in saved["cost"].items()},
            saved["works"],
            saved["witnesses"] and [*map(self._witness, saved["witnesses"])],
            [Entry(**e, severity=Severity.ERROR).upgraded() for e in saved.get("errors", [])],
            ranges={name: range(ends["low"], ends["high"] + 1) for name, ends in ranges.items()},
            formula_ranges=formulas if "value_formulas" in saved else None,
            knows_data="values" in saved,
            independent_along=[(entry["input"], entry["axis"]) for entry in batch],
        )

    def _declare(self, entry: schema.SavedSymbol) -> None:
        alias, name = entry["id"], entry["name"]
        low, high, step = entry["low"], entry["high"], entry["step"]
        origin = Origin.__members__.get(entry["origin"].upper())
        if origin is None or step < 1 or (high is not None and high < low):
            raise ValueError(f"the dim '{alias}' has no valid origin or range")
        self._aliases[alias] = symbol(alias, low, high, origin)
        # Two sizes that data decides may share a name, and only an input's name is a caller's.
        unknown = symbol(name if origin is Origin.INPUT else alias, low, high, origin)
        self._symbols[self._aliases[alias]] = unknown
        if origin is Origin.INPUT:
            self._domains[unknown] = IntegerSet.stepping(low, high, step)

    def _original(self, alias: Symbol) -> Symbol:
        if alias not in self._symbols:
            raise ValueError(f"'{alias.name}' is not among its dims")
        return self._symbols[alias]

    def _dim(self, size: schema.Size) -> Dim:
        if isinstance(size, str):
            return self._rename(self._aliases.get(size) or parse_dim(size, self._named_in(size)))
        return VARIES if size is None else size

    def _named_in(self, formula: str) -> list[Symbol]:
        words = "".join(c if c.isalnum() or c == "_" else " " for c in formula).split()
        return [self._aliases[word] for word in words if word in self._aliases]

    def _element(self, size: schema.Size) -> Symbol:
        dim = self._dim(size)
        if not isinstance(dim, Symbol) or dim not in self._domains:
            raise ValueError(f"the element '{size}' is not an input's")
        return dim

    def _claims(self, sizes: list[schema.Size]) -> tuple[Dim | None, ...]:
        return tuple(None if size is None else self._dim(size) for size in sizes)

    def _clause(self, entry: schema.SavedClause) -> Clause:
        condition = parse_condition(entry["condition"], self._named_in(entry["condition"]))
        return Clause(self._rename.condition(condition), entry["node"], entry["need"])

    def _type(self, entry: schema.SavedType) -> Type:
        if "sequence" in entry:
            length = None if entry.get("length") is None else self._dim(entry["length"])
            return SequenceType(self._type(entry["sequence"]), length)
        if "map" in entry:
            return MapType(DType.parse(entry["key"]), self._type(entry["map"]))
        if "maybe" in entry:
            return OptionalType(self._type(entry["maybe"]))
        dims = None if entry["shape"] is None else map(self._dim, entry["shape"])
        return TensorShape(dims, DType.parse(entry["dtype"]))

    def _witness(self, witness: Witness) -> Witness:
        if any(len(shape) > MAX_RANK for shape in witness.outputs.values()):
            raise ValueError("a witness has no valid shape")
        sizes = {unknown.name: witness.sizes[unknown.name] for unknown in self._domains}
        return Witness(sizes, witness.outputs)


def _number(text: str) -> int | float:
    """Read a value, which is saved as text since JSON has no infinity."""
    return int(text) if text.lstrip("-").isdecimal() else float(text)
