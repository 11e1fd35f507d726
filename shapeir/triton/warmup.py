"""The requests of `model_warmup`. Triton runs them while it loads, and stops if one fails."""

from collections.abc import Iterator
from dataclasses import replace

from shapeir.analysis.manager import Analyses
from shapeir.dims import Symbol
from shapeir.dims.sets import IntegerSet
from shapeir.findings import Finding, Severity
from shapeir.tensor import TensorShape
from shapeir.triton.config import ANY, Config, Entry, fits, refusal
from shapeir.triton.schema import Message
from shapeir.triton.signature import ReportedSignature
from shapeir.wording import bracketed, listed, suggestion

_SOURCES = ("zero_data", "random_data", "input_data_file")


def warmups(top: Message) -> Iterator[tuple[str, Message]]:
    """Yield the warm-ups that Triton runs, each with what a message calls it."""
    if top.instance_group and all(group.passive for group in top.instance_group):
        return
    for number, sample in enumerate(top.model_warmup, 1):
        if sample.batch_size:
            yield f"warm-up '{sample.name}'" if sample.name else f"warm-up {number}", sample


def warmup_faults(
    config: Config, signature: ReportedSignature, analyses: Analyses
) -> Iterator[Finding]:
    """Yield the faults of each warm-up, for a config that fits the model. No size is given."""
    for label, sample in warmups(config.fields):
        faults = [*_request_faults(label, sample, config, signature)]
        yield from faults or _size_faults(label, sample, config, signature, analyses)


def _request_faults(
    label: str, sample: Message, config: Config, signature: ReportedSignature
) -> Iterator[Finding]:
    if sample.batch_size > max(config.max_batch_size, 1):
        fault = f"is {sample.batch_size}, above the max_batch_size of {config.max_batch_size}"
        yield refusal(f"batch_size of {label}", fault)
    given, entries = sample.mapping("inputs"), {entry.name: entry for entry in config.inputs}
    # The scheduler takes no part in a warm-up, so nothing else feeds the controls and states.
    needed = [entry.name for entry in config.inputs if not entry.optional]
    needed += [
        entry.name
        for entry in (*config.controls, *config.state_inputs)
        if signature.inputs[entry.name].is_read
    ]
    if missing := [f"'{name}'" for name in needed if name not in given]:
        yield refusal(label, f"lacks input {listed(missing)}")
    for name, data in given.items():
        setting = f"input '{name}' of {label}"
        if (port := signature.inputs.get(name)) is None:
            yield refusal(setting, "is not in the model", suggestion(name, signature.inputs))
        elif data.data_type != port.data_type:
            yield refusal(setting, f"is {data.data_type}, and {port.data_type} in the model")
        elif fault := _data_fault(data, entries.get(name), config):
            yield refusal(setting, fault)


def _data_fault(data: Message, entry: Entry | None, config: Config) -> str:
    if not any(source in data for source in _SOURCES):
        return f"needs {listed(_SOURCES, 'or')}"
    if min(data.dims, default=0) < 0:
        return f"has dims {bracketed(data.dims)}, and needs a size for each"
    if entry and not fits(data.dims, entry.dims):
        why = " (both leave out the batch)" if config.max_batch_size else ""
        return f"has dims {bracketed(data.dims)}, and the input has {bracketed(entry.dims)}{why}"
    return ""


def _size_faults(
    label: str, sample: Message, config: Config, signature: ReportedSignature, analyses: Analyses
) -> Iterator[Finding]:
    given, sizes = sample.mapping("inputs"), dict[str, int]()
    batch = [sample.batch_size] if config.max_batch_size else []
    for entry in config.inputs:
        port = signature.inputs[entry.name]
        if entry.name not in given or entry.is_ragged or not port.dims or port.has_default:
            continue
        chosen = (size for size, dim in zip(given[entry.name].dims, entry.dims) if dim == ANY)
        shape = [*batch, *(next(chosen) if dim == ANY else dim for dim in entry.shape)]
        for dim, size in zip(port.type.dims if isinstance(port.type, TensorShape) else (), shape):
            # onnxruntime lets dims of one name differ, which one size for each name cannot say.
            if isinstance(dim, Symbol) and (not size or sizes.setdefault(dim.name, size) != size):
                return
    dims = {name: IntegerSet(size, size) for name, size in sizes.items()}
    run = analyses.at(replace(analyses.sizes, dims=dims)).inference
    if run.fails and not analyses.inference.fails:
        error = next(found for found in run.findings if found.severity is Severity.ERROR)
        asked = listed(f"{name}={size}" for name, size in sizes.items())
        fault = f"runs the model at {asked}, where it fails: {error.message}"
        yield replace(
            refusal(label, fault), node=error.node, cause=error.cause, culprits=error.culprits
        )
