"""Finding the KV caches that cannot be empty, although they are in the first step."""

from collections.abc import Iterator

from shapeir.analysis.contract.terms import Terms
from shapeir.analysis.shapes import Inference
from shapeir.analysis.shapes.kv_caches import named_like_a_cache
from shapeir.dims import Origin, origin_of, symbols_in
from shapeir.dims.printing import display_name
from shapeir.findings import Finding
from shapeir.findings.operators import FAILS_ON_EMPTY


def empty_cache_findings(inference: Inference, terms: Terms) -> Iterator[Finding]:
    """Yield a warning for each cache that works from a length of 1, at the node that refuses 0.

    Any input that is concatenated may be empty. So the name must say that it is a cache, or the
    node must be in a branch that a flag chooses, as in a merged decoder.
    """
    caches = {dim for dim in terms.symbols.values() if dim.bounds[0] == 0}
    caches = {dim for dim in caches if [*inference.facts.values_of(dim).between(0, 2)] == [1, 2]}
    facts = terms.facts()
    for requirement in inference.requirements:
        if not caches:
            return
        facts.assume(requirement.holds)
        node, dims = requirement.node, symbols_in(requirement.condition)
        for dim in [dim for dim in caches & dims if facts.values_of(dim).low > 0]:
            caches.remove(dim)
            tensor, name = inference.holder(dim.name).outputs[0], display_name(dim.name)
            test = inference.control.condition(node.owner) if node.owner else None
            in_branch = test is not None and origin_of(test) is Origin.VALUE
            is_cache = in_branch or named_like_a_cache(tensor) or named_like_a_cache(dim.name)
            is_tied = any(other.origin is Origin.INPUT for other in dims - {dim})
            if is_cache and not is_tied:
                yield FAILS_ON_EMPTY.at(
                    node.key,
                    f"{node.op_type} fails when the cache '{tensor}' is empty in the first step",
                    cause=f"it needs {requirement.need}",
                    culprits=[inference.holder(dim.name).key],
                    help=f"if the cache is never empty, say so with --dim {name}=1..",
                    sizes=[(dim.name, 0)],
                )
