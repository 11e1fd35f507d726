"""The target `tensorrt`: what its ONNX parser documents that it takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from shapeir.plugin import Context, DType, Graph, Node, Severity, TensorShape, listed
from shapeir_passes.schedule import operator_of
from shapeir_passes.targets.bounds import is_within
from shapeir_passes.targets.calls import is_newer_than_onnx, onnx_schema
from shapeir_passes.targets.codes import (
    TARGET_DTYPE,
    TARGET_LIMIT,
    TARGET_OPERATOR,
    TARGET_UNCHECKED,
    TARGET_VERSION,
)
from shapeir_passes.targets.limits import Limits, Site, breaches
from shapeir_passes.targets.operands import Origins, main_operand, shape_operands
from shapeir_passes.targets.survey import UNRANKED, UNTYPED, Objection, Survey
from shapeir_passes.targets.tables import read_table
from shapeir_passes.targets.versions import TENSORRT_VERSIONS

Found = Iterator[tuple[Node | None, Objection]]

_QUANTISING = ("QuantizeLinear", "DequantizeLinear", "Constant")


@dataclass(frozen=True)
class Parser:
    """One version of TensorRT."""

    version: str
    opsets: range
    max_rank: int
    max_volume: int | None
    max_shape_tensor: int | None
    types: frozenset[DType]
    quantised: frozenset[DType]
    narrowed: Mapping[DType, DType]
    operators: Mapping[str, Sequence[DType]]
    limits: Limits


@cache
def parser(version: str) -> Parser:
    table = read_table(f"tensorrt-{version}")
    return Parser(
        version,
        range(table["opsets"][0], table["opsets"][1] + 1),
        table["max_rank"],
        table["max_volume"],
        table["max_shape_tensor"],
        frozenset(map(DType.parse, table["types"])),
        frozenset(map(DType.parse, table["quantised"])),
        {DType.parse(wide): DType.parse(narrow) for wide, narrow in table["narrowed"].items()},
        {
            name: [*map(DType.parse, types.split())]
            for types, names in table["operators"].items()
            for name in names.split()
        },
        table["limits"],
    )


def check(context: Context, versions: Sequence[str]) -> None:
    survey = Survey(context, "tensorrt", [*TENSORRT_VERSIONS])
    origins = Origins(context.graph)
    for version in versions:
        for node, objection in Import(survey, origins, parser(version)).objections():
            survey.add(node, objection, version)
    survey.report()


class Import:
    """One parser's reading of a model. What is wrong with a tensor is said where it starts."""

    def __init__(self, survey: Survey, origins: Origins, parser: Parser) -> None:
        self.survey, self.origins, self.parser = survey, origins, parser
        self.graph: Graph = survey.graph
        self.boundary = {
            *self.graph.main.outputs,
            *(source.outputs[0] for source in self.graph.inputs),
        }
        self.refused = {node for node in survey.operators if not self._has(node)}
        self.inherited: dict[str, list[Objection]] = {}
        self.size_faults: dict[TensorShape, Objection | None] = {}

    def objections(self) -> Found:
        opset, known = self.graph.main.opsets.get(""), self.parser.opsets
        if opset is not None and opset not in known:
            phrase = f"opset {opset} is too {'old' if opset < known[0] else 'new'}"
            reach = f"{self.parser.version} reads opsets {known[0]} to {known[-1]}"
            yield None, Objection(TARGET_VERSION, phrase, reach)
        for node in (*self.graph.inputs, *filter(self._is_used, self.graph.stored)):
            yield from self._tensors(node)
        for node in self.survey.operators:
            if node in self.refused:
                yield node, self._unsupported(node)
                self._pass_on(node)
                continue
            site = Site(self.survey.context, self.origins, node)
            for objection in (*self._operand_type(node), *breaches(site, self.parser.limits)):
                yield node, objection
            yield from self._tensors(node)
        yield from self._shape_tensors()
        yield from self._narrowing()

    def _has(self, node: Node) -> bool:
        return not node.domain and node.op_type in self.parser.operators

    def _is_used(self, node: Node) -> bool:
        return any(reader not in self.refused for reader in self.graph.readers(node.outputs[0]))

    def _unsupported(self, node: Node) -> Objection:
        is_newer = is_newer_than_onnx("", node.opset)
        if node.domain or not (is_newer or onnx_schema("", node.op_type, node.opset)):
            return Objection(TARGET_OPERATOR, f"{operator_of(node)} needs a plugin")
        later = (
            version for version in TENSORRT_VERSIONS if node.op_type in parser(version).operators
        )
        advice = next((f"tensorrt {version} has it" for version in later), None)
        return Objection(TARGET_OPERATOR, f"{node.op_type} is not supported", advice)

    def _operand_type(self, node: Node) -> Iterator[Objection]:
        tensor = main_operand(node)
        given, documented = self.graph.shape(tensor).dtype, self.parser.operators[node.op_type]
        dtype = self.parser.narrowed.get(given, given)
        if not isinstance(self.graph.type_of(tensor), TensorShape):
            return
        if tensor and not given:
            yield UNTYPED
        elif dtype in documented or node.op_type == "Constant":
            return
        elif dtype in self.parser.quantised and node.op_type not in _QUANTISING:
            if self.graph.producers[tensor] not in self.refused:
                phrase = f"{node.op_type} takes {dtype} only through DequantizeLinear"
                yield Objection(TARGET_DTYPE, phrase)
        elif self._is_storable(tensor, dtype) and not self._is_folded(node):
            phrase = f"{node.op_type} is not documented for {given}"
            advice = f"it lists {listed(documented)}, but such lists are incomplete"
            yield Objection(TARGET_DTYPE, phrase, advice, Severity.WARNING)

    def _is_folded(self, node: Node) -> bool:
        return self.origins.constant.issuperset(node.outputs) and node.op_type not in _QUANTISING

    def _is_storable(self, tensor: str, dtype: DType) -> bool:
        if dtype is DType.UINT8:
            return tensor in self.boundary
        return any(
            dtype in dtypes
            for dtypes in (self.parser.types, self.parser.quantised, self.parser.narrowed)
        )

    def _tensors(self, node: Node) -> Found:
        known = self._pass_on(node)
        own = (objection for name in node.outputs for objection in self.inherited.get(name, ()))
        yield from (
            (node, objection)
            for objection in dict.fromkeys(own)
            if objection not in known or not objection.is_error
        )

    def _pass_on(self, node: Node) -> set[Objection]:
        """Record the faults of a node's outputs, and return those that its inputs already had."""
        for name in filter(None, node.outputs):
            self.inherited[name] = [*self._faults(name)]
        return {objection for name in node.inputs for objection in self.inherited.get(name, ())}

    def _faults(self, tensor: str) -> Iterator[Objection]:
        shape = self.graph.type_of(tensor)
        if not isinstance(shape, TensorShape):
            yield Objection(TARGET_DTYPE, "there are no sequences, maps or optionals")
            return
        if not shape.dtype:
            yield UNTYPED
        elif not self._is_storable(tensor, shape.dtype):
            is_byte = shape.dtype is DType.UINT8
            rule = "is only for the model's inputs and outputs" if is_byte else "is not supported"
            yield Objection(TARGET_DTYPE, f"{shape.dtype} {rule}")
        if shape not in self.size_faults:
            self.size_faults[shape] = self._size_fault(shape)
        if (fault := self.size_faults[shape]) and (shape.dtype or fault.is_error):
            yield fault

    def _size_fault(self, shape: TensorShape) -> Objection | None:
        most_axes, most = self.parser.max_rank, self.parser.max_volume
        if not shape.has_rank:
            return UNRANKED
        if shape.rank > most_axes:
            phrase = f"a tensor has at most {most_axes} axes, not {shape.rank}"
            return Objection(TARGET_LIMIT, phrase)
        if most is None:
            return None
        if fits := is_within(shape.elements(), most, self.survey.context.inference):
            return None
        if fits is None:
            phrase = f"a tensor may pass the limit of {most:,} elements"
            return Objection(TARGET_UNCHECKED, phrase, "bound the sizes, as in --dim batch=1..32")
        phrase = f"a tensor has at most {most:,} elements"
        return Objection(TARGET_LIMIT, phrase, f"this one is {shape}")

    def _shape_tensors(self) -> Found:
        """Yield the tensors that decide a shape, and are too long for that."""
        most = self.parser.max_shape_tensor
        if not most:
            return
        deciding: set[str] = set()
        for node in reversed(self.survey.operators):
            outputs = deciding.intersection(node.outputs) & self.origins.sizes
            deciding.update(shape_operands(node))
            if outputs and node.op_type not in ("Shape", "Size"):
                deciding.update(node.inputs)
            counts = (
                shape.elements() for shape in map(self.graph.shape, outputs) if shape.has_rank
            )
            if any(isinstance(count, int) and count > most for count in counts):
                phrase = f"a tensor that decides a shape has at most {most} elements"
                yield node, Objection(TARGET_LIMIT, phrase)

    def _narrowing(self) -> Found:
        """Yield each type that loses bits, once. Sizes are always int64, and do not count."""
        for wide, narrow in self.parser.narrowed.items():
            nodes = [*self.graph.inputs, *self.graph.outputs]
            if wide.is_float:
                nodes += self.survey.operators
            for node in nodes:
                if wide in (shape.dtype for shape in node.shapes if isinstance(shape, TensorShape)):
                    phrase = f"{wide} is narrowed to {narrow}"
                    yield node, Objection(TARGET_DTYPE, phrase, severity=Severity.WARNING)
                    break
