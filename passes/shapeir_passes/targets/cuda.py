"""onnxruntime's CUDA provider, by its documented kernels and its source. It was never run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from shapeir.plugin import Context, Node, listed
from shapeir_passes.targets.calls import UNKNOWN, Call, call_of, is_newer_than_onnx, readable
from shapeir_passes.targets.candidate import Candidate, breaches
from shapeir_passes.targets.catalogue import Constraints, catalogue
from shapeir_passes.targets.codes import CPU_FALLBACK, TARGET_DATA, TARGET_UNCHECKED
from shapeir_passes.targets.kernels import UNKNOWN_BODY, Kernels, bindings, refused
from shapeir_passes.targets.limits import rules_of
from shapeir_passes.targets.providers import Placement, Provider, provider
from shapeir_passes.targets.survey import NEWER_OPSET, UNTYPED, Objection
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
        self.name: str = self.table["release"]
        self.release = catalogue().release(self.name)
        self._type_lists = [frozenset(each.split()) for each in self.table["type_lists"]]
        self._answers: dict[Call, Objection | None] = {}

    def objection(self, call: Call) -> Objection | None:
        if call not in self._answers:
            self._answers[call] = self._judge(call)
        return self._answers[call]

    def _judge(self, call: Call) -> Objection | None:
        if is_newer_than_onnx(call.domain, call.opset):
            return NEWER_OPSET
        signature = catalogue().signature(call, catalogue().releases[-1])
        if signature and self._is_newer_than_table(call, signature.version):
            phrase = f"the data is of onnxruntime {self.name}, and this {call.op_type} is newer"
            return Objection(TARGET_UNCHECKED, phrase)
        types = bindings(call, signature) if signature else {}
        version = signature.version if signature else 1
        kernels = self._kernels(call, version)
        if serving := [kernel for kernel in kernels if not refused(kernel, types)]:
            is_sure = any(UNKNOWN not in map(types.get, kernel) for kernel in serving)
            return None if is_sure else UNTYPED
        if (body := self.cpu.inlined(call, self.release)) is not None:
            return self._judge_body(call, body)
        title = f"{call.domain}.{call.op_type}".lstrip(".")
        if not kernels:
            lack = provider("cuda").lack(call) or "is not supported"
            return Objection(CPU_FALLBACK, f"{title} {lack}")
        culprit = refused(kernels[0], types)[0]
        options = sorted(map(readable, kernels[0][culprit]))
        given = readable(types[culprit])
        return Objection(CPU_FALLBACK, f"{title} does not take {given}", _retyping(given, options))

    def _judge_body(self, call: Call, body: Sequence[Call]) -> Objection | None:
        found = [*filter(None, map(self.objection, body))]
        for inner in found:
            if inner.code is CPU_FALLBACK:
                return replace(inner, phrase=f"{call.op_type} is inlined, and then {inner.phrase}")
        return UNKNOWN_BODY if found or not body else None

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
            candidate = Candidate(self.context, self.origins, node)
            yield from breaches(candidate, provider.rules.get(node.op_type, ()))


def check(context: Context, versions: Sequence[str]) -> None:
    cuda = replace(provider("cuda"), rules=rules_of(_LIMITS, _RULES))
    placement = CudaPlacement(context, "cuda", {"": cuda}, sizes_stay_on_cpu=True)
    placement.report()
    message = (
        f"on cuda, the verdict rests on the kernels that onnxruntime {placement.cuda.name} "
        "documents, and was not compared with a run on a GPU"
    )
    advice = "to see where nodes really run, use `shapeir verify --runtime cuda` on a GPU"
    context.report(TARGET_DATA, None, message, help=advice, facts={"target": "cuda"})
