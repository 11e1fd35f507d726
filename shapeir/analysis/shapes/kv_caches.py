"""Finding the input dims that may be 0: a KV cache is empty in the first step."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from shapeir.analysis.shapes.batch import named_like_a_batch
from shapeir.dims import Dim, Symbol, symbols_of
from shapeir.dims.facts import Facts
from shapeir.graph import Body, Graph, Node
from shapeir.graph.declarations import Names
from shapeir.inference.axes import AxisMap, Trait, Use
from shapeir.inference.axis_maps import AxisMaps
from shapeir.inference.records import Scope
from shapeir.inference.rules import RuleBook
from shapeir.inference.sweep import Sweep
from shapeir.inference.values import Value
from shapeir.tensor.containers import innermost


def kv_cache_dims(graph: Graph, rules: RuleBook) -> set[Symbol]:
    """Return the dims along which an input is concatenated, or is an attention operator's past.

    In a merged decoder, these include the dims that only the branch for later steps reads.
    """
    shapes = [*map(innermost, graph.declared.values())]
    dims = {dim for shape in shapes if shape.has_rank for dim in shape if isinstance(dim, Symbol)}
    firsts = {shape[0] if shape.has_rank and shape.rank > 1 else None for shape in shapes}
    batch = firsts if len(shapes) > 1 and len(firsts) == 1 else set()
    dims = {dim for dim in dims - batch if not named_like_a_batch(dim.name)}
    if not dims:
        return dims
    copies = _InputCopies(graph, rules)
    return dims & {*copies.growing_dims(), *_dims_of_one_branch(graph, copies.tensors)}


class _InputCopies:
    """A sweep of only those nodes that rearrange, unpack or convert an input."""

    def __init__(self, graph: Graph, rules: RuleBook) -> None:
        self._graph, self._scope = graph, Scope(Facts(()))
        self._sweep = Sweep(graph, rules, Names(()))
        self._maps = AxisMaps(self._sweep, self._scope.facts)
        self.tensors = {node.outputs[0] for node in graph.declared}  # the inputs and their copies
        self._windows: set[Dim] = set()  # the sizes of cuts that keep the newest entries
        for node, kind in graph.declared.items():
            self._sweep.assign(node, Value(kind))

    def growing_dims(self) -> Iterator[Dim]:
        """Yield the input dims that a node extends."""
        for node in chain.from_iterable(body.nodes for body in self._graph.bodies):
            if self.tensors.isdisjoint(node.inputs) or node.bodies or not node.outputs:
                continue
            if (rule := self._sweep.binding(node).rule) and rule.past:
                for name, tensor in zip(rule.parameters.inputs, node.inputs):
                    yield from self._size(tensor, rule.past[name]) if name in rule.past else ()
            traits = self._maps.traits(node)
            if traits & (Trait.COPIES | Trait.ELEMENTWISE) and (axes := self._run(node)):
                yield from self._joined_dims(node, axes)
                if not axes.joined and node.inputs[0] in self.tensors:
                    self._follow(node, axes, traits)

    def _joined_dims(self, node: Node, axes: AxisMap) -> Iterator[Dim]:
        """Yield the dims that just one part has. Equal parts are a stack, and two cuts a roll."""
        parts = [dim for to in axes.joined for dim in self._size(node.inputs[to.input], to.axis)]
        counts = Counter(symbol for dim in parts for symbol in symbols_of(dim))
        for dim in parts:
            if isinstance(dim, Symbol) or dim in self._windows:
                yield from (symbol for symbol in symbols_of(dim) if counts[symbol] == 1)

    def _run(self, node: Node) -> AxisMap | None:
        """Infer one node. An operand that is computed elsewhere is taken to be like the copy."""
        sweep, operands = self._sweep, {*node.inputs} - self.tensors - {""}
        like = next(sweep.values[name] for name in node.inputs if name in self.tensors)
        sweep.values.update(dict.fromkeys(operands, like))
        makers = [*filter(None, map(self._graph.producers.get, operands))]
        stored = [maker for maker in makers if maker in self._graph.stored]
        for maker in stored:
            sweep.outcomes.pop(maker, None)  # so that it gets its own value again
        nodes = [*(maker for maker in makers if maker.op_type == "Constant"), node]
        sweep.run(replace(node.body, initializers=stored, nodes=nodes, outputs=[]), self._scope)
        return self._maps.of(node)

    def _follow(self, node: Node, axes: AxisMap, traits: Trait) -> None:
        """Note the outputs of a node as copies, unless it computes or adds axes."""
        source, result = (self._sweep.values[names[0]] for names in (node.inputs, node.outputs))
        if not source or not result or result.shape.rank > source.shape.rank:
            return
        converts = node.op_type == "Cast" or source.shape.dtype != result.shape.dtype
        if converts or Trait.COPIES in traits:
            self.tensors.update(filter(None, node.outputs))
        for link in axes.links if len(node.outputs) == 1 else ():
            if link.use is Use.SHIFTED and not isinstance(link.start, int):
                self._windows.add(result.shape[link.to])

    def _size(self, tensor: str, axis: int) -> list[Dim]:
        value = self._sweep.values[tensor] if tensor in self.tensors else None
        return [*value.shape.dims[axis:][:1]] if value and value.shape.has_rank else []


def _dims_of_one_branch(graph: Graph, flags: set[str]) -> set[Dim]:
    """Return the dims of the inputs that only one branch reads, of an If on one of `flags`."""
    switches = (node for node in graph.operators("If", domain="") if flags & {*node.inputs})
    branches = [branch for node in switches for branch in node.bodies.values()]
    optional: set[Dim] = set()
    required: set[Dim] = set()
    for node, kind in graph.declared.items() if branches else ():
        name = node.outputs[0]
        readers = [reader for reader in graph.readers(name) if name in reader.inputs]
        is_optional = readers and any(_all_inside(readers, branch) for branch in branches)
        if innermost(kind).has_rank:
            (optional if is_optional else required).update(innermost(kind).dims)
    return optional - required


def _all_inside(nodes: Iterable[Node], branch: Body) -> bool:
    def is_inside(node: Node | None) -> bool:
        return node is not None and (node.body is branch or is_inside(node.owner))

    return all(map(is_inside, nodes))
