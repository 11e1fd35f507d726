"""onnxruntime's CUDA provider, by its documented kernels and its source. It was never run."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property

from shapeir.plugin import Context, Node, listed
from shapeir_passes.targets.calls import Call, call_of, is_newer_than_onnx, readable
from shapeir_passes.targets.candidate import Candidate, breaches
from shapeir_passes.targets.catalogue import Constraints, catalogue
from shapeir_passes.targets.codes import CPU_FALLBACK, TARGET_DATA, TARGET_UNCHECKED
from shapeir_passes.targets.fallbacks import report_fallbacks
from shapeir_passes.targets.kernels import (
    Kernels,
    bindings,
    body_objection,
    doubt,
    refused,
    serving_kernels,
)
from shapeir_passes.targets.limits import rules_of
from shapeir_passes.targets.placement import Placement, Provider
from shapeir_passes.targets.survey import NEWER_OPSET, Objection
from shapeir_passes.targets.tables import covers, read_table, table_key

_ACTIVATIONS = {"RNN": ("tanh",), "GRU": ("sigmoid", "tanh"), "LSTM": ("sigmoid", "tanh", "tanh")}
_PLAIN_GATES = [["attribute", name] for name in ("activation_alpha", "activation_beta", "clip")]
_LIMITS: Mapping[str, Sequence[Sequence[object]]] = {
    "ArgMax": [["attribute", "select_last_index", 0]],
    "ArgMin": [["attribute", "select_last_index", 0]],
    "ConvTranspose": [["symmetric_pads"], ["attribute", "auto_pad", "NOTSET", "VALID"]],
    "RNN": _PLAIN_GATES,
    "GRU": _PLAIN_GATES,
    "LSTM": [*_PLAIN_GATES, ["attribute", "input_forget", 0], ["omitted", "P"]],
}


def _default_activations(candidate: Candidate) -> Iterator[str]:
    wanted = _ACTIVATIONS[candidate.node.op_type]
    given = candidate.node.attribute("activations", ())
    if any(name.lower() != usual for name, usual in zip(given, wanted * 2)):
        yield f"its default activations, not {listed(given)}"


def _linear_before_reset(candidate: Candidate) -> Iterator[str]:
    # The provider sees the attribute even if it is omitted, because loading adds the defaults.
    if candidate.node.attribute("linear_before_reset", 0) != 1:
        yield "linear_before_reset to be 1"


def _constant_weights(candidate: Candidate) -> Iterator[str]:
    if candidate.varies(1):
        yield "W to be constant"


_RULES = {
    "RNN": (_default_activations,),
    "GRU": (_default_activations, _linear_before_reset),
    "LSTM": (_default_activations,),
    "NhwcConv": (_constant_weights,),
}
_PROVIDER = Provider("cuda", rules_of(_LIMITS, _RULES))


def _retyping(given: str, options: Sequence[str]) -> str:
    """Offer no float of 16 bits for integers: it would merge neighbouring token IDs."""
    if not given.startswith(("int", "uint")):
        return f"give it a type that it takes: {listed(options, 'or', most=8)}"
    wide = [name for name in options if name.startswith(("int", "uint", "float32", "float64"))]
    choices = listed(wide or options, "or", most=8)
    return f"cast to {choices} around it, if that holds its numbers exactly"


class CudaKernels:
    """Finds a kernel for a call, or else for each call in its function body."""

    def __init__(self) -> None:
        self.table, self.cpu = read_table("cuda"), Kernels()
        self.release = catalogue().release(self.table["release"])
        self.objection = cache(self._judge)
        self._type_lists = [frozenset(each.split()) for each in self.table["type_lists"]]

    def _judge(self, call: Call) -> Objection | None:
        if is_newer_than_onnx(call.domain, call.opset):
            return NEWER_OPSET
        signature = catalogue().signature(call, catalogue().releases[-1])
        if signature and self._is_newer_than_table(call, signature.version):
            data = f"the data is of onnxruntime {self.release.name}"
            return Objection(TARGET_UNCHECKED, f"{data}, and this {call.op_type} is newer")
        types = bindings(call, signature) if signature else {}
        kernels = self._kernels(call, signature.version if signature else 1)
        if serving := serving_kernels(kernels, types):
            return doubt(serving, types)
        if (body := self.cpu.inlined(call, self.release)) is not None:
            return body_objection(call, [*map(self.objection, body)])
        if not kernels:
            lack = _PROVIDER.lack(call) or "is not supported"
            return Objection(CPU_FALLBACK, f"{call.operator} {lack}")
        culprit = refused(kernels[0], types)[0]
        given, options = readable(types[culprit]), sorted(map(readable, kernels[0][culprit]))
        phrase = f"{call.operator} does not take {given}"
        return Objection(CPU_FALLBACK, phrase, _retyping(given, options))

    def _is_newer_than_table(self, call: Call, version: int) -> bool:
        return version > self.table["opset"] or not catalogue().signature(call, self.release)

    def _kernels(self, call: Call, version: int) -> list[Constraints]:
        rows = self.table["operators"].get(table_key(call.domain, call.op_type), ())
        return [
            {name: self._type_lists[index] for name, index in types.items()}
            for first, last, types in rows
            if covers(first, last, version)
        ]


class CudaPlacement(Placement):
    @cached_property
    def cuda(self) -> CudaKernels:
        return CudaKernels()

    def _objections(self, node: Node, provider: Provider) -> Iterator[Objection]:
        if objection := self.cuda.objection(call_of(self.graph, node)):
            yield objection
        if node not in self.faulty:
            yield from breaches(Candidate(self.context, node), provider.rules.get(node.op_type, ()))


def check(context: Context, versions: Sequence[str]) -> None:
    placement = CudaPlacement(context, "cuda", {"": _PROVIDER}, sizes_stay_on_cpu=True)
    report_fallbacks(placement)
    message = (
        f"on cuda, the verdict rests on the kernels that onnxruntime {placement.cuda.release.name} "
        "documents, and was not compared with a run on a GPU"
    )
    advice = "to see where nodes really run, use `shapeir verify --runtime cuda` on a GPU"
    context.report(TARGET_DATA, None, message, help=advice, facts={"target": "cuda"})
