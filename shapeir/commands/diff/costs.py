"""How the cost of a model changed."""

from collections.abc import Iterator, Mapping

from shapeir.analysis.contract import Terms
from shapeir.analysis.contract.samples import Sampler
from shapeir.analysis.contract.terms import format_sizes
from shapeir.dims import Dim, symbols_of
from shapeir.dims.substitution import Substitution
from shapeir.findings import Finding
from shapeir.findings.releases import COST_CHANGED

_TOTALS = {
    "parameter_bytes": "parameter bytes",
    "macs": "multiply-accumulates",
    "peak_activation_bytes": "peak activation bytes",
}


def cost_changes(
    old: Mapping[str, Dim], new: Mapping[str, Dim], old_dims: Mapping[str, Dim], terms: Terms
) -> Iterator[Finding]:
    """Yield each total that differs at some size of `terms`. `old_dims` are by the new names."""
    rename = Substitution.of(old_dims)
    totals = [
        (name, old[name], rename(new[name])) for name in _TOTALS if name in old and name in new
    ]
    changed = [(name, before, after) for name, before, after in totals if before != after]
    samples = Sampler(terms).inside() if changed else []
    samples = [*samples[2::-1], *samples[3:]]  # the least sizes say the least
    for name, before, after in changed:
        for sample in samples:
            a, b = map(Substitution.of(sample.sizes), (before, after))
            if isinstance(a, int) and isinstance(b, int) and a != b:
                used = {unknown.name for unknown in symbols_of(before, after)}
                sizes = {dim: size for dim, size in sample.sizes.items() if dim in used}
                where = f" at {format_sizes(sizes)}" if sizes else ""
                ratio = f" ({b / a - 1:+.1%})" if a else ""
                message = f"{_TOTALS[name]} went from {a:,} to {b:,}{ratio}{where}"
                yield COST_CHANGED.at(None, message)
                break
