"""Following one parser through a model, to find what it refuses or changes."""

from collections.abc import Iterator

from shapeir.plugin import Dim, DType, Graph, Node, Origin, Severity, TensorShape, listed
from shapeir_passes.targets.calls import is_newer_than_onnx, onnx_schema
from shapeir_passes.targets.candidate import Candidate
from shapeir_passes.targets.codes import (
    TARGET_DTYPE,
    TARGET_LIMIT,
    TARGET_OPERATOR,
    TARGET_UNCHECKED,
    TARGET_VERSION,
)
from shapeir_passes.targets.limits import is_within
from shapeir_passes.targets.operands import Origins, main_operand, shape_operands
from shapeir_passes.targets.survey import UNRANKED, UNTYPED, Objection, Survey
from shapeir_passes.targets.tensorrt.releases import Parser, first_release_with
from shapeir_passes.targets.tensorrt.rules import broken_rules

Found = Iterator[tuple[Node | None, Objection]]

_QUANTISING = ("QuantizeLinear", "DequantizeLinear", "Constant")
_OLDEST_OPSET = 7
# The parser finds an importer by name alone. These have the operands of the standard operator.
_LIKE_STANDARD = ("Gelu", "QuantizeLinear", "DequantizeLinear", "GridSample", "Trilu")


class Import:
    """One parser's reading of a model. What is wrong with a tensor is said where it starts."""

    def __init__(self, survey: Survey, parser: Parser) -> None:
        self.survey, self.parser = survey, parser
        self.origins = survey.context.analyses.get(Origins)
        self.graph: Graph = survey.graph
        self.boundary = {
            *self.graph.main.outputs,
            *(source.outputs[0] for source in self.graph.inputs),
        }
        self.refused = {node for node in survey.operators if not self._has(node)}
        self.retyped: dict[str, DType] = {}
        self.inherited: dict[str, list[Objection]] = {}
        self.size_faults: dict[TensorShape, Objection | None] = {}

    def objections(self) -> Found:
        yield from self._opset()
        yield from self._function_calls()
        for node in (*self.graph.inputs, *filter(self._is_used, self.graph.stored)):
            self._retype(node)
            yield from self._tensors(node)
        for node in self.survey.operators:
            if node in self.refused:
                yield node, self._unsupported(node)
                self._pass_on(node)
                continue
            self._retype(node)
            yield from ((node, objection) for objection in self._operator(node))
            yield from self._tensors(node)
        yield from self._shape_tensors()
        yield from self._narrowing()

    def _opset(self) -> Found:
        opset = self.graph.main.opsets.get("", _OLDEST_OPSET)
        if opset < _OLDEST_OPSET:
            phrase = f"opset {opset} may be too old"
            advice = f"the parser is written for opset {_OLDEST_OPSET} and later"
        elif opset > self.parser.opset:
            phrase = f"opset {opset} may be too new"
            advice = "the parser takes any opset, but it ignores attributes that it does not know"
        else:
            return
        facts = {"opset": opset}
        yield None, Objection(TARGET_VERSION, phrase, advice, Severity.WARNING, facts=facts)

    def _function_calls(self) -> Found:
        if self.parser.has_functions:
            return
        for node in self.graph.operators():
            if node.is_function_call and not self._has(node):
                advice = "inline the functions with onnx.inliner, or use tensorrt 9.0 or later"
                yield node, Objection(TARGET_OPERATOR, "local functions are not supported", advice)

    def _has(self, node: Node) -> bool:
        if node.domain == "com.microsoft" and node.op_type not in _LIKE_STANDARD:
            return False
        return node.op_type in self.parser.operators or node.op_type in self.parser.plugins

    def _operator(self, node: Node) -> Iterator[Objection]:
        if node.op_type in self.parser.plugins or node.op_type.startswith("TRT_"):
            return
        if node.domain not in ("", "com.microsoft"):
            phrase = f"{node.operator} is read as the standard {node.op_type}"
            yield Objection(TARGET_OPERATOR, phrase, "the parser ignores domains", Severity.WARNING)
            return
        operator = self.parser.operators[node.op_type]
        operands = ((slot, self._dtype(name)) for slot, name in enumerate(node.inputs) if name)
        if slots := [slot for slot, dtype in operands if (slot, dtype) in operator.refused]:
            given = self.graph.shape(node.inputs[slots[0]]).dtype
            yield Objection(TARGET_DTYPE, f"{node.op_type} does not take {given}")
        else:
            yield from self._operand_type(node)
        if node.op_type == "QuantizeLinear" and node.outputs[0] in self.retyped:
            advice = "int8 ends at 127: quantise to int8, with zero points of 0"
            yield Objection(TARGET_DTYPE, "uint8 is replaced by int8", advice, Severity.WARNING)
        yield from broken_rules(Candidate(self.survey.context, node), operator.rules)

    def _retype(self, node: Node) -> None:
        """Record the uint8 outputs that the parser gives another type."""
        if node.op_type == "QuantizeLinear":
            dtype = DType.INT8
        elif node.op_type == "Constant" or node in self.graph.stored:
            dtype = DType.INT32
        elif node.op_type not in ("Cast", "CastLike") and main_operand(node) in self.retyped:
            dtype = self.retyped[main_operand(node)]
        else:
            return
        for name in filter(None, node.outputs):
            if self.graph.shape(name).dtype is DType.UINT8:
                self.retyped[name] = dtype

    def _dtype(self, tensor: str) -> DType:
        """Return the type that a tensor has inside TensorRT."""
        given = self.graph.shape(tensor).dtype
        return self.retyped.get(tensor, self.parser.narrowed.get(given, given))

    def _is_used(self, node: Node) -> bool:
        return any(reader not in self.refused for reader in self.graph.readers(node.outputs[0]))

    def _unsupported(self, node: Node) -> Objection:
        is_newer = is_newer_than_onnx("", node.opset)
        if node.domain or not (is_newer or onnx_schema("", node.op_type, node.opset)):
            return Objection(TARGET_OPERATOR, f"{node.operator} needs a plugin")
        first = first_release_with(node.op_type)
        advice = first and f"tensorrt {first} has it"
        return Objection(TARGET_OPERATOR, f"{node.op_type} is not supported", advice)

    def _operand_type(self, node: Node) -> Iterator[Objection]:
        tensor = main_operand(node)
        given, dtype = self.graph.shape(tensor).dtype, self._dtype(tensor)
        documented = self.parser.operators[node.op_type].documented
        if not isinstance(self.graph.type_of(tensor), TensorShape):
            return
        if tensor and not given:
            yield UNTYPED
        elif dtype in documented or node.op_type == "Constant":
            return
        elif dtype in self.parser.quantised and node.op_type not in _QUANTISING:
            if self.graph.producers[tensor] not in self.refused:
                phrase = f"{node.op_type} takes {dtype} only through DequantizeLinear"
                yield Objection(TARGET_DTYPE, phrase, severity=Severity.WARNING)
        elif self._is_storable(tensor, dtype) and not self._is_folded(node):
            phrase = f"{node.op_type} is not documented for {given}"
            advice = f"it lists {listed(documented)}, but such lists are incomplete"
            if node.op_type == "DequantizeLinear" and given is DType.INT32:
                advice = "for a bias, quantise with onnxruntime's option QuantizeBias=False"
            yield Objection(TARGET_DTYPE, phrase, advice, Severity.WARNING)

    def _is_folded(self, node: Node) -> bool:
        return self.origins.constant.issuperset(node.outputs) and node.op_type not in _QUANTISING

    def _is_storable(self, tensor: str, dtype: DType) -> bool:
        if dtype is DType.UINT8:
            return tensor in self.boundary or tensor in self.retyped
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
            if objection not in known or objection.code is TARGET_UNCHECKED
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
            return Objection(TARGET_UNCHECKED, phrase, self._how_to_bound(shape.elements()))
        phrase = f"a tensor is documented to have at most {most:,} elements"
        return Objection(TARGET_LIMIT, phrase, f"this one is {shape}", Severity.WARNING)

    def _how_to_bound(self, size: Dim) -> str | None:
        """Return advice that names the input dims of a size that were given no upper limit."""
        given = self.survey.context.inference.given
        symbols = () if isinstance(size, int) else size.symbols
        names = sorted(symbol.name for symbol in symbols if symbol.origin is Origin.INPUT)
        ranges = [f"{name}=1..32" for name in names if name not in given or not given[name].high]
        return f"bound the sizes, as in --dim {','.join(ranges)}" if ranges else None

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
                phrase = (
                    f"a tensor that decides a shape is documented to have at most {most} elements"
                )
                yield node, Objection(TARGET_LIMIT, phrase, severity=Severity.WARNING)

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
