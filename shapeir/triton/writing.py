"""Writing a `config.pbtxt` from the contract."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from google.protobuf.text_encoding import CEscape

from shapeir.analysis.batch import Batch
from shapeir.analysis.contract import Contract
from shapeir.analysis.manager import Analyses
from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, Symbol, eq
from shapeir.errors import ShapeirError
from shapeir.tensor import TensorShape, describe
from shapeir.triton.checking import NEEDS_BFLOAT16, bfloat16_tensors, disagreements
from shapeir.triton.config import ANY, Config, Entry
from shapeir.triton.loading import entry_for, load_faults
from shapeir.triton.settings import BACKEND
from shapeir.triton.signature import ReportedSignature
from shapeir.wording import bracketed, listed, printable

_MOST_ROWS = 2**31 - 1


def config_text(analyses: Analyses, contract: Contract, batch: Batch) -> str:
    """Return a config with as much batching as is proven to work, and comments on the rest."""
    inference = analyses.inference
    signature = ReportedSignature.of(inference)
    config = _config(signature, inference, contract, 0)
    _refuse_unservable(config, signature)

    def objection(candidate: Config) -> str | None:
        findings = disagreements(candidate, signature, analyses)
        return next((finding.message for finding in findings), None)

    most = _other_rows(signature, contract, batch) or _largest_batch(inference, batch)
    if isinstance(most, str):
        notes = [f"No batching: {most}."]
    elif reason := objection(batched := _config(signature, inference, contract, most)):
        notes = [f"No batching: {reason}."]
    elif reason := objection(joined := replace(batched, scheduler="dynamic_batching")):
        config, notes = batched, [f"Left out: {reason}."]
    else:
        config, notes = joined if most > 1 else batched, []
    notes += _omissions(signature)
    if names := bfloat16_tensors(config):
        notes.append(f"'{names[0]}' is {NEEDS_BFLOAT16}.")
    return "".join(f"{line}\n" for line in _lines(config, notes))


def _refuse_unservable(config: Config, signature: ReportedSignature) -> None:
    reasons = [fault.message for fault in load_faults(config, signature)]
    for name, port in signature.required.items():
        if not (port.dims or port.is_scalar):
            reasons.append(f"input '{name}' declares no rank, so Triton treats it as a scalar")
    if not (config.inputs and config.outputs):
        reasons.append(
            "it needs an input without a default, and an output of a type that Triton supports"
        )
    if reasons:
        raise ShapeirError(printable(f"Triton cannot serve this model: {reasons[0]}"))


def _largest_batch(inference: Inference, batch: Batch) -> int | str:
    """Return the greatest size that was given for the batch, or else why there is none."""
    if batch.dim is None:
        return batch.reason or "the model has no batch"
    for name, axis in batch.axes:
        if axis:
            return f"the batch is axis {axis} of input '{name}', and Triton needs it first"
    given = inference.given.get(batch.dim)
    if given is None or given.high is None or not 0 < given.high <= _MOST_ROWS:
        return f"give the largest batch, as in --dim {batch.dim}=1..8"
    return given.high


def _other_rows(signature: ReportedSignature, contract: Contract, batch: Batch) -> str | None:
    """Return why the inputs of one request may differ on axis 0, which batching does not allow."""
    meant = contract.meant
    kinds = {name: meant.inference.value(name).shape for name in signature.required}
    rows = {name: kind[0] for name, kind in kinds.items() if kind.has_rank and kind.rank}
    holder = next((name for name, _ in batch.axes if name in rows), None)
    for name, count in rows.items():
        if holder and not meant.holds(eq(count, rows[holder])):
            return (
                f"axis 0 of input '{name}' may differ from the batch, and Triton needs them equal"
            )
    return None


def _config(
    signature: ReportedSignature, inference: Inference, contract: Contract, most: int
) -> Config:
    def size(dim: Dim) -> int:
        if isinstance(dim, Symbol):
            is_known = dim.name in contract.terms.symbols
            return (contract.sizes_of(dim.name).only if is_known else None) or ANY
        return dim if isinstance(dim, int) and dim else ANY

    inputs = []
    for name, port in signature.required.items():
        kind = inference.input_type(name)
        dims = [*map(size, kind)] if port.dims and isinstance(kind, TensorShape) else []
        inputs.append(entry_for(name, port, dims, most > 0))
    outputs = (
        entry_for(name, port, port.dims, most > 0)
        for name, port in signature.outputs.items()
        if port.data_type and 0 not in port.dims
    )
    return Config(max_batch_size=most, inputs=(*inputs,), outputs=(*outputs,))


def _omissions(signature: ReportedSignature) -> Iterator[str]:
    if names := [f"'{name}'" for name, port in signature.inputs.items() if port.has_default]:
        yield f"Left out, so that the model's default holds: input {listed(names)}."
    for name, port in signature.outputs.items():
        if not port.data_type or 0 in port.dims:
            yield f"Left out, as Triton cannot describe {describe(port.type)}: output '{name}'."
        elif not (port.dims or port.is_scalar):
            yield f"Output '{name}' declares no rank, so Triton loads it only with dims of 1."


def _lines(config: Config, notes: Sequence[str]) -> Iterator[str]:
    yield from (f"# {printable(note)}" for note in notes)
    yield f'backend: "{BACKEND}"'
    yield f"max_batch_size: {config.max_batch_size}"
    for role, entries in (("input", config.inputs), ("output", config.outputs)):
        yield f"{role} ["
        yield ",\n".join(map(_entry_text, entries))
        yield "]"
    if config.scheduler:
        yield f"{config.scheduler} {{ }}"


def _entry_text(entry: Entry) -> str:
    fields = [
        f'name: "{CEscape(entry.name.encode(), as_utf8=False)}"',
        f"data_type: {entry.data_type}",
        f"dims: {bracketed(entry.dims)}",
    ]
    if entry.reshape is not None:
        fields.append(f"reshape {{ shape: {bracketed(entry.reshape)} }}")
    return "\n".join(("  {", *(f"    {field}" for field in fields), "  }"))
