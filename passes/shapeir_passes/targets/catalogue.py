"""What each release of onnxruntime registers: its ceilings, kernels and own operators."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from shapeir.plugin import Node, Type
from shapeir_passes.targets.calls import Call, onnx_schema, spell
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


class Formals(NamedTuple):
    """The type parameter of each input or output."""

    parameters: Sequence[str]
    is_variadic: bool

    def takes(self, count: int) -> bool:
        return self.is_variadic or count <= len(self.parameters)

    def paired(self, types: Sequence[str]) -> list[tuple[str, str]]:
        """Return each operand that is not omitted, as its parameter and its type."""
        if not self.parameters:
            return []
        last = len(self.parameters) - 1
        return [(self.parameters[min(slot, last)], kind) for slot, kind in enumerate(types) if kind]


class Signature(NamedTuple):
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

    def release(self, name: str) -> Release:
        return next(release for release in self.releases if release.name == name)

    def signature(self, call: Call, release: Release) -> Signature | None:
        """Return the version of an operator that a release takes a call to mean."""
        opset = release.opset_for(call)
        rows = self._rows("schemas", call, release)
        found = [
            Signature(version, _formals(inputs), _formals(outputs), self._allowed(types), names)
            for _, _, types, version, inputs, outputs, names in rows
            if version <= opset
        ]
        is_known = call.domain in release.opsets
        if is_known and (schema := onnx_schema(call.domain, call.op_type, opset)):
            inputs = Formals([formal.type_str for formal in schema.inputs], True)
            outputs = Formals([formal.type_str for formal in schema.outputs], True)
            types: Constraints | None = {} if schema.deprecated else None
            found.append(Signature(schema.since_version, inputs, outputs, types))
        newest = max(found, key=attrgetter("version"), default=None)
        return None if newest is None or newest.types == {} else newest

    def kernels(self, call: Call, version: int, release: Release) -> list[Constraints]:
        rows = self._rows("kernels", call, release)
        return [
            self._allowed(types) for _, _, types, low, high in rows if covers(low, high, version)
        ]

    def plainly_runs(self, node: Node, type_of: Callable[[str], Type]) -> bool:
        """Return whether the newest release has a kernel for a standard operator as it stands."""
        schema = onnx_schema(node.domain, node.op_type, node.opset)
        if node.domain or not schema or schema.deprecated or node.op_type in self._table["schemas"]:
            return False
        operands = (*zip(schema.inputs, node.inputs), *zip(schema.outputs, node.outputs))
        tensors = {formal.type_str: name for formal, name in reversed(operands) if name}
        newest, version = self.releases[-1].index, schema.since_version
        for _, last, types, low, high in self._table["kernels"].get(node.op_type, ()):
            if last == newest and covers(low, high, version):
                used = (name for name in types if name in tensors)
                if all(spell(type_of(tensors[name])) in self._types[types[name]] for name in used):
                    return True
        return False

    def kernel_versions(self, call: Call, release: Release) -> list[int]:
        """Return the first version that each kernel of an operator serves."""
        return sorted({low for _, _, _, low, _ in self._rows("kernels", call, release)})

    def _rows(self, kind: str, call: Call, release: Release) -> list[list[Any]]:
        """Return the rows of a release. Each starts with the first and the last that have it."""
        rows = self._table[kind].get(table_key(call.domain, call.op_type), ())
        return [row for row in rows if row[0] <= release.index <= row[1]]

    def _allowed(self, types: Mapping[str, int]) -> Constraints:
        return {name: self._types[index] for name, index in types.items()}


def _formals(text: str) -> Formals:
    return Formals(text.removesuffix("...").split(), text.endswith("..."))


@cache
def catalogue() -> Catalogue:
    return Catalogue(read_table("onnxruntime"))
