"""Whether the requests that a config admits work, and get their own answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapeir.analysis.batch import Batch, batch
from shapeir.analysis.manager import Analyses
from shapeir.dims import Symbol, eq, symbol
from shapeir.dims.printing import display_dim
from shapeir.dims.sets import IntegerSet
from shapeir.findings import Finding, Severity
from shapeir.findings.inputs import INPUT_SIZE, UNDECIDED_RANGE
from shapeir.findings.triton import TRITON_BATCHING, TRITON_DOUBT, TRITON_SIZE
from shapeir.tensor import TensorShape
from shapeir.triton.config import ANY, Config
from shapeir.triton.signature import ReportedSignature
from shapeir.wording import listed

_NO_BATCHING = "set max_batch_size: 0, and write axis 0 in each dims"


def request_faults(
    config: Config, signature: ReportedSignature, analyses: Analyses
) -> Iterator[Finding]:
    """Yield what goes wrong with requests, for a config that loads. No size is given."""
    if analyses.inference.fails:
        return
    free = analyses.sizes
    most = config.max_batch_size
    fixed: dict[str, int] = {}
    batch_dims: dict[str, str] = {}  # each with an input that has it
    for entry in config.inputs:
        port = signature.inputs[entry.name]
        if port.is_scalar and most > 1:
            message = f"input '{entry.name}' is a scalar, and Triton gives it a value for each row"
            yield TRITON_BATCHING.at(port.node, message, help=_NO_BATCHING)
        if entry.is_ragged or not port.dims or not isinstance(port.type, TensorShape):
            continue
        if most and isinstance(first := port.type[0], Symbol):
            batch_dims.setdefault(first.name, entry.name)
        for dim, size in zip(port.type[1:] if most else port.type.dims, entry.shape):
            if isinstance(dim, Symbol) and size != ANY and fixed.setdefault(dim.name, size) != size:
                message = (
                    f"the config gives {dim.name} the size {size} in input '{entry.name}', "
                    f"and {fixed[dim.name]} before that"
                )
                yield TRITON_SIZE.at(port.node, message)
    for name in (name for name in batch_dims if name in fixed and (most, fixed[name]) != (1, 1)):
        message = f"{name} is the batch, and the config also fixes it at {fixed[name]}"
        yield TRITON_SIZE.at(signature.inputs[batch_dims[name]].node, message)
        return
    names = [*batch_dims]
    dims = {name: IntegerSet(size, size) for name, size in fixed.items()}
    ties = {name: symbol(names[0]) for name in names[1:]}
    sizes = replace(free, dims={**dims, **dict.fromkeys(names[:1], IntegerSet(1, most))}, ties=ties)
    served = analyses.at(sizes)
    asked = [f"{name}={size}" for name, size in fixed.items()]
    if names:
        asked.insert(0, f"batches of 1 to {most}")
    faults = [*_size_faults(served, asked)]
    yield from faults
    if not names or any(fault.severity is Severity.ERROR for fault in faults):
        return
    yield from _output_faults(config, signature, served, names[0])
    if config.scheduler and most > 1:
        axes = tuple(f"{holder}:0" for holder in batch_dims.values())
        yield from _mixing(config, analyses.at(replace(free, dims=dims, batch=axes)).get(batch))


def _size_faults(served: Analyses, asked: Sequence[str]) -> Iterator[Finding]:
    if not asked:
        return
    contract, subject = served.contract, f"the config asks for {listed(asked)}"
    if served.inference.fails:
        error = next(
            found for found in served.inference.findings if found.severity is Severity.ERROR
        )
        message = f"{subject}, where the model fails: {error.message}"
        yield TRITON_SIZE.at(
            error.node, message, cause=error.cause, culprits=error.culprits, help=contract.advice
        )
        return
    for found in contract.findings():
        if found.code == INPUT_SIZE.name:
            yield replace(found, code=TRITON_SIZE.name, message=f"{subject}, and {found.message}")
        elif found.code == UNDECIDED_RANGE.name:
            yield TRITON_DOUBT.at(found.node, f"{subject}: {found.message}")


def _output_faults(
    config: Config, signature: ReportedSignature, served: Analyses, batch_dim: str
) -> Iterator[Finding]:
    """Yield the outputs whose axis 0 may differ from the size of the batch."""
    contract, rows = served.contract.meant, served.inference.dims[batch_dim]
    for name in (entry.name for entry in config.outputs if entry.name not in config.batch_outputs):
        kind, node = contract.terms.outputs[name], signature.outputs[name].node
        first = None
        if isinstance(kind, TensorShape) and kind.has_rank:
            first = kind[0] if kind.rank else 1
        if first is not None and contract.holds(eq(first, rows)):
            continue
        size = "of unknown size" if first is None else display_dim(first)
        message = f"Triton treats axis 0 of output '{name}' as the batch, but it is {size}"
        is_wrong = first is not None and contract.counterexample(eq(first, rows), batch_dim)
        yield (TRITON_BATCHING if is_wrong else TRITON_DOUBT).at(node, message, help=_NO_BATCHING)


def _mixing(config: Config, rows: Batch) -> Iterator[Finding]:
    subject = f"{config.scheduler} joins requests"
    if rows.independent is False:
        advice = f"remove {config.scheduler}, or set max_batch_size: 1"
        message = f"{subject}, but the rows of a batch mix: {rows.reason}"
        yield TRITON_BATCHING.at(rows.node, message, help=advice)
    elif rows.independent is None:
        message = f"{subject}, but the rows are not proven independent: {rows.reason}"
        yield TRITON_DOUBT.at(rows.node, message)
