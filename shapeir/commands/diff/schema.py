"""The fields of a saved contract, which docs/releases.md describes."""

from typing import NotRequired, TypeAlias, TypedDict

from shapeir.commands.diff.release import Witness

Size: TypeAlias = int | str | None


class SavedSymbol(TypedDict):
    id: str
    name: str
    origin: str
    low: int
    high: int | None
    step: int


class SavedType(TypedDict, total=False):
    dtype: str
    shape: list[Size] | None
    sequence: "SavedType"
    length: Size
    key: str
    map: "SavedType"
    maybe: "SavedType"


class SavedInput(SavedType):
    name: str
    optional: bool
    elements: list[Size]
    value: list[str] | None


class SavedOutput(SavedType):
    name: str
    declared: list[Size] | None


class SavedClause(TypedDict):
    condition: str
    node: str
    need: str


class SavedBatchAxis(TypedDict):
    input: str
    axis: int


class SavedFormulaRange(TypedDict):
    input: str
    low: Size
    high: Size


class SavedError(TypedDict):
    code: str
    node: str | None
    message: str
    facts: NotRequired[dict[str, str]]


class SavedContract(TypedDict):
    works: bool
    dims: list[SavedSymbol]
    inputs: list[SavedInput]
    outputs: list[SavedOutput]
    clauses: list[SavedClause]
    opsets: dict[str, int]
    ir_version: int
    cost: dict[str, Size]
    witnesses: list[Witness] | None
    # The first release saved none of these.
    values: NotRequired[dict[str, dict[str, int]]]
    value_formulas: NotRequired[list[SavedFormulaRange]]
    errors: NotRequired[list[SavedError]]
    independent_along: NotRequired[list[SavedBatchAxis]]
