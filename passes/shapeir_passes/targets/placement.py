"""Where an accelerator of onnxruntime runs each node. What it does not take is left to the CPU."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from shapeir.plugin import Context, DType, Node, TensorShape
from shapeir_passes.targets.calls import UNKNOWN, Call, call_of, is_newer_than_onnx
from shapeir_passes.targets.candidate import EVERY_OPERATOR, Candidate, Rules, breaches
from shapeir_passes.targets.catalogue import catalogue
from shapeir_passes.targets.codes import CPU_FALLBACK, TARGET_UNCHECKED
from shapeir_passes.targets.kernels import Kernels
from shapeir_passes.targets.limits import rules_of
from shapeir_passes.targets.operands import Origins, main_operand
from shapeir_passes.targets.probed import Probed
from shapeir_passes.targets.survey import DYNAMIC, NEWER_OPSET, UNRANKED, UNTYPED, Objection, Survey
from shapeir_passes.targets.tables import covers, read_table, table_key

_ELIMINATED = ("Identity", "Dropout")
_UNPACKING = ("DequantizeLinear", "GatherBlockQuantized")  # their first input is packed weights
_PROBED_DOMAINS = ("", "ai.onnx.ml", "com.microsoft")


class Provider:
    """What its data file says, with the `rules` that are written in code."""

    def __init__(self, name: str, rules: Rules) -> None:
        table = read_table(name)
        self.kernels = table.get("operators", {})  # with the versions that they serve
        self.is_complete = table.get("is_complete", False)  # whether those are all that it has
        self.builders = frozenset(table.get("builders", "").split())
        self.since = table.get("since", {})  # the first opset that a builder serves, if not all
        self.rules = rules_of(table.get("limits", {}), rules)
        self.types: Sequence[str] | None = table.get("types")
        self.operator_types = table.get("operator_types", {})  # for those that differ from `types`
        self.max_rank, self.is_static = table.get("max_rank"), table.get("static", False)
        # Its answers come before the lists that are kept by hand.
        self.probed = Probed(table["probed"]) if "probed" in table else None
        self.lacks = table.get("lacks", "").split()  # of the operators that cannot be probed

    def has(self, call: Call) -> bool:
        """Return whether it is known to implement this version of an operator."""
        return not self.lack(call) and (
            self.is_complete or not self.probed or self.probed.has(call)
        )

    def lack(self, call: Call) -> str | None:
        """Return what it has no implementation for, if anything."""
        if self.probed and self.probed.has(call):
            return self.probed.lack(call)
        is_open = self.probed and not self.is_complete and call.domain in _PROBED_DOMAINS
        if is_open and call.op_type not in self.lacks:
            return None
        if call.op_type in self.builders and call.domain in ("", "com.microsoft"):
            first = self.since.get(call.op_type, 1)
            return (
                f"is not supported before opset {first}" if (call.opset or first) < first else None
            )
        if not (ranges := self.kernels.get(table_key(call.domain, call.op_type))):
            return "is not supported"
        if any(covers(first, last, call.version) for first, last, *_ in ranges):
            return None
        return f"has no kernel for its version {call.version}"


class Placement:
    """Where each node runs. It falls back if any of the target's `builds` refuses it."""

    def __init__(
        self,
        context: Context,
        name: str,
        builds: Mapping[str, Provider],
        sizes_stay_on_cpu: bool = False,
    ) -> None:
        self.context, self.graph, self.name = context, context.graph, name
        self.survey, self.origins = Survey(context, name), context.analyses.get(Origins)
        self.builds, self.kernels = builds, Kernels()
        self.sizes_stay_on_cpu = sizes_stay_on_cpu
        self.faulty = {fault.node for fault in context.inference.errors}
        self.fused = self._fused()
        self.fallbacks: dict[Node, Objection] = {}
        self.on_device: dict[Node, bool] = {}
        for node in self.survey.operators:
            if self._is_optimised_away(node):
                continue
            if not (sizes_stay_on_cpu and self._makes_sizes(node)):
                self._place(node)

    def again(self, context: Context) -> "Placement":
        """Return where the nodes of a changed copy of the model run."""
        return type(self)(context, self.name, self.builds, self.sizes_stay_on_cpu)

    def _fused(self) -> set[Node]:
        """Return the nodes that are taken in groups, whatever is said of each alone."""
        return set()

    def _is_optimised_away(self, node: Node) -> bool:
        if node.op_type == "DequantizeLinear":  # it is kept for providers to fuse
            return False
        return self._is_bypassed(node) or all(map(self._is_folded, filter(None, node.outputs)))

    def _is_folded(self, name: str) -> bool:
        """Return whether a result becomes an initializer, which a sequence cannot."""
        return name in self.origins.constant and isinstance(self.graph.type_of(name), TensorShape)

    def _is_bypassed(self, node: Node) -> bool:
        """Return whether it passes its input on, and the optimiser can do without it."""
        if node.op_type not in _ELIMINATED or any(
            map(self.graph.readers, filter(None, node.outputs[1:]))
        ):
            return False
        if node.outputs[0] not in self.graph.main.outputs:
            return True
        # The node before an Identity can write the model's output, if nothing else reads from it.
        source = self.graph.producers.get(node.inputs[0])
        is_only_reader = len(self.graph.readers(node.inputs[0])) == 1
        return node.op_type == "Identity" and is_only_reader and bool(source and source.is_operator)

    def _makes_sizes(self, node: Node) -> bool:
        return all(
            name in self.origins.sizes and self.context.value(name).elements is not None
            for name in node.outputs
        )

    def _place(self, node: Node) -> None:
        refusals: dict[str, Objection] = {}
        for build, support in self.builds.items():
            objections = [] if node in self.fused else [*self._objections(node, support)]
            if certain := [one for one in objections if one.code is not TARGET_UNCHECKED]:
                refusals[build] = certain[0]
            elif objections:
                self.survey.add(node, objections[0])
        self.on_device[node] = not refusals
        if refusals:
            build, first = next(iter(refusals.items()))
            where = f" in the {build} provider" if len(refusals) < len(self.builds) else ""
            self.fallbacks[node] = replace(first, code=CPU_FALLBACK, phrase=first.phrase + where)

    def _objections(self, node: Node, provider: Provider) -> Iterator[Objection]:
        call = call_of(self.graph, node)
        if (lack := provider.lack(call)) and not self._takes_inlined(call, provider):
            fallback = Objection(CPU_FALLBACK, f"{node.operator} {lack}")
            yield NEWER_OPSET if is_newer_than_onnx(call.domain, call.opset) else fallback
            return
        shapes = [*self._shapes(node, provider)]
        if DYNAMIC in shapes:  # other reasons, such as a computed operand, often go with it
            yield DYNAMIC
            return
        yield from self._answers(node, call, provider)
        yield from self._types(node, provider)
        yield from shapes
        if node not in self.faulty:
            candidate = Candidate(self.context, node)
            for key in (node.op_type, EVERY_OPERATOR):
                yield from breaches(candidate, provider.rules.get(key, ()))

    def _answers(self, node: Node, call: Call, provider: Provider) -> Iterator[Objection]:
        if provider.probed is None:
            return
        answer = provider.probed.answer_for(self.graph, self.origins, node)
        is_listed = table_key(call.domain, call.op_type) in provider.kernels
        if answer.refusal:
            yield Objection(CPU_FALLBACK, f"{node.operator} {answer.refusal}")
        elif is_newer_than_onnx(call.domain, call.opset):
            yield NEWER_OPSET
        elif answer.feature and answer.feature.value == UNKNOWN:
            yield UNTYPED
        elif not answer.is_known and not is_listed:
            yield Objection(TARGET_UNCHECKED, f"it is not known if this {node.operator} is taken")

    def _takes_inlined(self, call: Call, provider: Provider) -> bool:
        if provider.probed:  # the probes were inlined too
            return False
        body = self.kernels.inlined(call, catalogue().releases[-1])
        return bool(body) and all(
            not provider.lack(inner) or self._takes_inlined(inner, provider) for inner in body or ()
        )

    def _types(self, node: Node, provider: Provider) -> Iterator[Objection]:
        general = None if node.op_type == "Shape" or node.bodies else provider.types
        if (types := provider.operator_types.get(node.op_type, general)) is None:
            return
        tensors = node.outputs[:1] if node.op_type in _UNPACKING else [main_operand(node)]
        if node.op_type == "Cast" and "Cast" not in provider.rules:  # which would judge its output
            tensors = [*tensors, *node.outputs]
        for tensor in tensors:
            if not (dtype := self.graph.shape(tensor).dtype):
                yield UNTYPED
            elif dtype not in map(DType.parse, types):
                yield Objection(CPU_FALLBACK, f"{node.operator} does not take {dtype}")

    def _shapes(self, node: Node, provider: Provider) -> Iterator[Objection]:
        if not (provider.is_static or provider.max_rank):
            return
        for name in filter(None, node.inputs):
            shape = self.graph.shape(name)
            if not shape.has_rank:
                yield UNRANKED
            elif provider.is_static and not shape.is_static:
                yield DYNAMIC
            elif provider.max_rank and shape.rank > provider.max_rank:
                phrase = f"{node.operator} takes at most {provider.max_rank} axes, not {shape.rank}"
                yield Objection(CPU_FALLBACK, phrase)
            elif provider.max_rank and shape.is_empty and not self._is_placeholder(node, name):
                yield Objection(CPU_FALLBACK, f"{node.operator} does not take an empty tensor")

    def _is_placeholder(self, node: Node, name: str) -> bool:
        """Return whether an empty input only fills the slot of one that Resize does not use."""
        return node.op_type == "Resize" and name != node.inputs[0]
