"""Checks every permutation, which takes no ranks."""

from dataclasses import dataclass
from functools import cache

from shapeir.plugin import INVALID_PERMUTATION, Context, Culprit, Pass, Permutation


@dataclass(frozen=True)
class PermutationValidity(Pass[frozenset[str]]):
    """Finds repeated, missing and out-of-range axes in permutations.

    The result is the keys of the nodes at fault.
    """

    requires = ()

    def run(self, context: Context) -> frozenset[str]:
        fault_of = cache(Permutation.fault)
        invalid = []
        for node in context.graph.operators("Transpose", domain=""):
            perm = node.attribute("perm")
            is_ints = isinstance(perm, tuple) and perm and isinstance(perm[0], int)
            if is_ints and (fault := fault_of(perm)):
                message = f"Transpose has the perm {list(perm)}, which {fault}"
                context.report(
                    INVALID_PERMUTATION, node, message, culprits=Culprit(node.key, "perm")
                )
                invalid.append(node.key)
        return frozenset(invalid)
