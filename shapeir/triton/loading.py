"""Where the inputs and outputs of a config do not fit the model, so that it does not load."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from math import prod

from shapeir.findings import Finding
from shapeir.findings.triton import TRITON_LOAD
from shapeir.tensor import TensorShape, describe
from shapeir.triton.config import ANY, Config, Entry
from shapeir.triton.schema import NO_TYPE
from shapeir.triton.signature import ReportedSignature, ReportedTensor
from shapeir.wording import bracketed, suggestion

_DEFAULT_MAX_BATCH_SIZE = 4


def entry_for(name: str, port: ReportedTensor, dims: Sequence[int], is_batched: bool) -> Entry:
    """Return the entry for a tensor. `dims` may not be empty, so a single value is written [1]."""
    shown = tuple(dims[1:] if is_batched else dims)
    return Entry(
        name, port.data_type or NO_TYPE, shown or (1,), () if is_batched and not shown else None
    )


def completed(config: Config, signature: ReportedSignature) -> Config:
    """Return the config as the backend fills it in, if it lacks the inputs or the outputs."""
    if _is_complete(config):
        return config
    if all(port.dims[:1] == (ANY,) for port in _served(signature)):
        size = config.max_batch_size or _DEFAULT_MAX_BATCH_SIZE
        scheduler = config.scheduler or ("dynamic_batching" if size > 1 else "")
        config = replace(config, max_batch_size=size, scheduler=scheduler)

    def entries(ports: Mapping[str, ReportedTensor]) -> tuple[Entry, ...]:
        is_batched = config.max_batch_size > 0
        return tuple(entry_for(name, port, port.dims, is_batched) for name, port in ports.items())

    return replace(
        config,
        inputs=config.inputs or (() if config.batch_inputs else entries(signature.required)),
        outputs=config.outputs or entries(signature.outputs),
    )


def _is_complete(config: Config) -> bool:
    return bool((config.inputs or config.batch_inputs) and config.outputs)


def completion_faults(written: Config, signature: ReportedSignature) -> Iterator[Finding]:
    """Yield what stops Triton from completing a config: all tensors need a batch, used or not."""
    if _is_complete(written) or written.max_batch_size <= 0:
        return
    for role, ports in (("input", signature.required), ("output", signature.outputs)):
        for name, port in ports.items():
            if port.dims[:1] != (ANY,):
                message = (
                    f"{role} '{name}' has no dynamic axis 0, so Triton cannot complete "
                    "a config with a max_batch_size above 0"
                )
                yield TRITON_LOAD.at(port.node, message)


def load_faults(config: Config, signature: ReportedSignature) -> Iterator[Finding]:
    """Yield each reason for which Triton refuses a completed config."""
    if config.max_batch_size < 0:
        message = f"max_batch_size is {config.max_batch_size}, which is below 0"
        yield TRITON_LOAD.at(None, message, facts={"max_batch_size": config.max_batch_size})
        return
    for role, ports in (("input", signature.required), ("output", signature.outputs)):
        for name, port in ports.items():
            if not isinstance(port.type, TensorShape):
                message = (
                    f"{role} '{name}' is {describe(port.type)}, and Triton serves only tensors"
                )
                yield TRITON_LOAD.at(port.node, message)
    yield from _entries("input", config.inputs, config.server_inputs, signature.inputs, config)
    yield from _entries("output", config.outputs, config.state_outputs, signature.outputs, config)
    for entry in config.controls:
        control = signature.inputs.get(entry.name)
        if control and control.dims[1 if config.max_batch_size else 0 :] != (1,):
            needed = bracketed((ANY, 1) if config.max_batch_size else (1,))
            message = (
                f"control '{entry.name}' is {bracketed(control.dims)} in the model, not {needed}"
            )
            yield TRITON_LOAD.at(control.node, message)
    fed = Counter(entry.name for entry in (*config.inputs, *config.server_inputs))
    for name, port in signature.required.items():
        if fed[name] != 1:
            fault = f"lists input '{name}' more than once" if fed[name] else f"lacks input '{name}'"
            yield TRITON_LOAD.at(port.node, f"the config {fault}")


def _served(signature: ReportedSignature) -> list[ReportedTensor]:
    return [*signature.required.values(), *signature.outputs.values()]


def _entries(
    role: str,
    entries: Sequence[Entry],
    internal: Sequence[Entry],
    ports: Mapping[str, ReportedTensor],
    config: Config,
) -> Iterator[Finding]:
    for at, entry in enumerate((*entries, *internal)):
        if (port := ports.get(entry.name)) is None:
            message = f"the config has {role} '{entry.name}', and the model does not"
            facts = {"role": role, "name": entry.name}
            yield TRITON_LOAD.at(None, message, help=suggestion(entry.name, ports), facts=facts)
        elif isinstance(port.type, TensorShape):
            is_listed = at < len(entries)
            faults = [_type_fault(entry, port) if is_listed or entry.data_type != NO_TYPE else None]
            if is_listed and role == "input":
                faults.append(_optional_fault(entry, port, config))
            if is_listed:
                faults.append(_form_fault(entry, config) or _dims_fault(role, entry, port, config))
            for fault in filter(None, faults):
                yield TRITON_LOAD.at(port.node, f"{role} '{entry.name}' {fault}")


def _type_fault(entry: Entry, port: ReportedTensor) -> str | None:
    if port.data_type is None:
        return f"is {describe(port.type)}, and Triton has no such data type"
    if entry.data_type == port.data_type:
        return None
    given = "no data_type" if entry.data_type == NO_TYPE else entry.data_type
    return f"has {given} in the config, and {port.data_type} in the model"


def _optional_fault(entry: Entry, port: ReportedTensor, config: Config) -> str | None:
    if entry.optional and not port.has_default:
        return "is optional in the config, but has no default in the model"
    if port.has_default and config.max_batch_size:
        return "has a default, so with a max_batch_size above 0 the config must leave it out"
    if port.has_default and not entry.optional:
        return "has a default, so the config must leave it out or say `optional: true`"
    return None


def _form_fault(entry: Entry, config: Config) -> str | None:
    """Return what is wrong with the dims whatever the model is."""
    if not entry.dims:
        return "has no dims in the config; a single value is written [1]"
    if any(dim < 1 and dim != ANY for dim in (*entry.dims, *entry.shape)):
        return "has a dim that is neither -1 nor 1 or more, which Triton does not allow"
    if entry.reshape == () and not config.max_batch_size:
        return "has an empty reshape, which needs a max_batch_size above 0"
    if _blocks(entry.dims) != _blocks(entry.shape):
        dims = bracketed(entry.dims)
        return f"has dims {dims}, which cannot be reshaped to {bracketed(entry.shape)}"
    return None


def _blocks(dims: Sequence[int]) -> list[int]:
    """Return the dynamic dims, and the number of elements before, between and after them."""
    padded = (1, *(part for dim in dims for part in (dim, 1)))
    return [prod(block) for _, block in groupby(padded, lambda dim: dim == ANY)]


def _dims_fault(role: str, entry: Entry, port: ReportedTensor, config: Config) -> str | None:
    if entry.is_ragged:
        is_flat = port.dims == (ANY,)
        return (
            None if is_flat else f"is ragged, so the model needs [-1], not {bracketed(port.dims)}"
        )
    if role == "output" and entry.name in config.batch_outputs:
        return None
    if not port.dims:
        if all(dim == 1 for dim in entry.shape):
            return None
        what = "is a scalar" if port.is_scalar else "declares no rank"
        return f"{what}, so Triton accepts only dims of 1, not {bracketed(entry.shape)}"
    full, why = entry.shape, ""
    if config.max_batch_size:
        if port.dims[0] != ANY:
            return f"is {bracketed(port.dims)}, and a max_batch_size above 0 needs a dynamic axis 0"
        full, why = (ANY, *full), " (with the batch that max_batch_size puts first)"
    if len(full) == len(port.dims) and all(
        port.may_report(axis, size) or (port.dims[axis] == ANY and role == "input")
        for axis, size in enumerate(full)
    ):
        return None
    return f"is {bracketed(full)} in the config{why}, and {bracketed(port.dims)} in the model"
