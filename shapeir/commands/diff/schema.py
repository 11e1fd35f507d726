"""The fields of a saved contract, which docs/releases.md describes."""

from typing import NotRequired, TypeAlias, TypedDict

from shapeir.commands.diff.release import Witness

Size: TypeAlias = int | str | None


class Symbol(TypedDict):
    id: str
    name: str
    origin: str
    low: int
    high: int | None
    step: int


class Type(TypedDict, total=False):
    dtype: str
    shape: list[Size] | None
    sequence: "Type"
    length: Size
    key: str
    map: "Type"
    maybe: "Type"


class Input(Type):
    name: str
    optional: bool
    elements: list[Size]
    value: list[str] | None


class Output(Type):
    name: str
    declared: list[Size] | None


class Clause(TypedDict):
    condition: str
    node: str
    need: str


class BatchAxis(TypedDict):
    input: str
    axis: int


class Error(TypedDict):
    code: str
    node: str | None
    message: str
    facts: NotRequired[dict[str, str]]


class Contract(TypedDict):
    works: bool
    dims: list[Symbol]
    inputs: list[Input]
    outputs: list[Output]
    clauses: list[Clause]
    opsets: dict[str, int]
    ir_version: int
    cost: dict[str, Size]
    witnesses: list[Witness] | None
    # The first release saved none of these.
    values: NotRequired[dict[str, dict[str, int]]]
    errors: NotRequired[list[Error]]
    independent_along: NotRequired[list[BatchAxis]]
