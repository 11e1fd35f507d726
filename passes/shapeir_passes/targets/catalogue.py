"""What each release of onnxruntime registers: its ceilings, kernels and own operators."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from shapeir_passes.targets.calls import Call, onnx_schema
from shapeir_passes.targets.tables import covers, read_table, table_key

Constraints = Mapping[str, frozenset[str]]
"""The types that each type parameter may take."""


@dataclass(frozen=True, eq=False)
class Release:
    index: int
    name: str
    ir_version: int
    opsets: Mapping[str, int]

    def is_at_least(self, name: str) -> bool:
        return [*map(int, self.name.split("."))] >= [*map(int, name.split("."))]

    def opset_for(self, call: Call) -> int:
        """Return the opset of a call. A domain that is not imported gets the newest."""
        return self.opsets.get(call.domain, 0) if call.opset is None else call.opset


@dataclass(frozen=True)
class Formals:
    """The type parameter of each input or output."""

    parameters: Sequence[str]
    is_variadic: bool

    def takes(self, count: int) -> bool:
        return self.is_variadic or count <= len(self.parameters)

    def paired(self, types: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield each operand that is not omitted, as its parameter and its type."""
        last = len(self.parameters) - 1
        return ((self.parameters[min(slot, last)], kind) for slot, kind in enumerate(types) if kind)


@dataclass(frozen=True)
class Signature:
    """An operator in one version. Only of onnxruntime's own are the types and attributes kept."""

    version: int
    inputs: Formals
    outputs: Formals
    types: Constraints | None = None  # empty once it is removed
    attributes: Sequence[str] | None = None


class Catalogue:
    def __init__(self, table: Mapping[str, Any]) -> None:
        self._table = table
        self._types = [frozenset(spellings.split()) for spellings in table["types"]]
        self.releases = [
            Release(index, ".".join(row["version"].split(".")[:2]), row["ir"], row["opsets"])
            for index, row in enumerate(table["releases"])
        ]

    def signature(self, call: Call, release: Release) -> Signature | None:
        """Return the version of an operator that a release takes a call to mean."""
        opset = release.opset_for(call)
        found = [
            Signature(version, _formals(inputs), _formals(outputs), types, attributes)
            for types, (version, inputs, outputs, attributes) in self._rows(
                "schemas", call, release
            )
            if version <= opset
        ]
        is_known = call.domain in release.opsets
        if is_known and (schema := onnx_schema(call.domain, call.op_type, opset)):
            inputs, outputs = (
                Formals([formal.type_str for formal in operands], True)
                for operands in (schema.inputs, schema.outputs)
            )
            types: Constraints | None = {} if schema.deprecated else None
            found.append(Signature(schema.since_version, inputs, outputs, types))
        newest = max(found, key=lambda signature: signature.version, default=None)
        return None if newest is None or newest.types == {} else newest

    def kernels(self, call: Call, version: int, release: Release) -> list[Constraints]:
        rows = self._rows("kernels", call, release)
        return [types for types, (first, last) in rows if covers(first, last, version)]

    def kernel_versions(self, call: Call, release: Release) -> list[int]:
        """Return the first version that each kernel of an operator serves."""
        return sorted({first for _, (first, _) in self._rows("kernels", call, release)})

    def _rows(
        self, kind: str, call: Call, release: Release
    ) -> Iterator[tuple[Constraints, list[Any]]]:
        rows = self._table[kind].get(table_key(call.domain, call.op_type), ())
        for first, last, types, *rest in rows:
            if first <= release.index <= last:
                yield {name: self._types[index] for name, index in types.items()}, rest


def _formals(text: str) -> Formals:
    return Formals(text.removesuffix("...").split(), text.endswith("..."))


@cache
def catalogue() -> Catalogue:
    return Catalogue(read_table("onnxruntime"))
