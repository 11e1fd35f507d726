"""What the parser of one release takes, read from a table of what each release changed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from packaging.version import Version

from shapeir.plugin import DType
from shapeir_passes.targets.tables import read_table
from shapeir_passes.targets.versions import TENSORRT_VERSIONS

_OLDEST, _NEWEST = TENSORRT_VERSIONS[0], TENSORRT_VERSIONS[-1]
_LAST_SOURCE, _LAST_CHANGELOG = "10.1", "10.15"


@dataclass(frozen=True)
class Rule:
    """A limit on an operator. Past it, a node is `refused`, `wrong`, or only `documented` to be."""

    limit: Sequence[Any]
    effect: str


@dataclass(frozen=True)
class Operator:
    """What the parser asks of one operator. `refused` pairs an input's index with a type."""

    documented: Sequence[DType]
    refused: frozenset[tuple[int, DType]]
    rules: Sequence[Rule]


@dataclass(frozen=True)
class Parser:
    """One release of TensorRT, with those operators and stock plugins that a model names."""

    opset: int
    has_functions: bool
    max_rank: int
    max_volume: int | None
    max_shape_tensor: int | None
    types: frozenset[DType]
    quantised: frozenset[DType]
    narrowed: Mapping[DType, DType]
    operators: Mapping[str, Operator]
    plugins: frozenset[str]


def parser(version: str, op_types: Collection[str]) -> Parser:
    """Return the parser of a release, or of the nearest one that is known."""
    table, release = _table(), max(Version(version), Version(_OLDEST))
    settings = {
        name: value
        for change in _up_to(table["settings"], release)
        for name, value in change.items()
    }
    added, removed = (
        set(" ".join(_up_to(table[key], release)).split()) for key in ("operators", "removed")
    )
    return Parser(
        settings["opset"],
        settings["functions"],
        table["max_rank"],
        settings["max_volume"],
        settings["max_shape_tensor"],
        frozenset(_dtypes(settings["types"])),
        frozenset(_dtypes(settings["quantised"])),
        {DType.parse(wide): DType.parse(narrow) for wide, narrow in settings["narrowed"].items()},
        {name: _operator(name, release) for name in (added - removed).intersection(op_types)},
        frozenset(table["plugins"].split()).intersection(op_types),
    )


def first_release_with(op_type: str) -> str | None:
    added = _table()["operators"].items()
    return next((version for version, names in added if op_type in names.split()), None)


def substitute_data(version: str) -> str | None:
    """Return what stands in for the source of a release, or None if that source was read."""
    release = Version(version)
    if release <= Version(_LAST_SOURCE):
        earlier = [known for known in TENSORRT_VERSIONS if Version(known) <= release]
        nearest = earlier[-1] if earlier else _OLDEST
        return None if nearest == version else f"the source of {nearest}"
    data = f"the source of {_LAST_SOURCE} and the changelog"
    if release <= Version(_LAST_CHANGELOG):
        return data
    return f"{data} up to {_LAST_CHANGELOG}, with the documentation of {_NEWEST}"


@cache
def _table() -> dict[str, Any]:
    return read_table("tensorrt")


def _operator(name: str, release: Version) -> Operator:
    def rows(key: str) -> list[dict[str, Any]]:
        named = (row for row in _table()[key] if name in row["operators"].split())
        return [row for row in named if _holds(row, release)]

    lists = _up_to(_table()["documented_types"], release)[-1]
    return Operator(
        next((_dtypes(types) for types, names in lists.items() if name in names.split()), []),
        frozenset(
            (slot, dtype)
            for row in rows("refused_types")
            for slot in row["inputs"]
            for dtype in _dtypes(row["types"])
        ),
        [Rule(row["limit"], row["effect"]) for row in rows("rules")],
    )


def _holds(row: Mapping[str, Any], release: Version) -> bool:
    has_ended = "before" in row and Version(row["before"]) <= release
    return Version(row.get("from", _OLDEST)) <= release and not has_ended


def _up_to(changes: Mapping[str, Any], release: Version) -> list[Any]:
    return [change for version, change in changes.items() if Version(version) <= release]


def _dtypes(names: str) -> list[DType]:
    return [*map(DType.parse, names.split())]
