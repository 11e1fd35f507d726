"""What Triton refuses in the controls and states of `sequence_batching`."""

from collections import Counter
from collections.abc import Iterator

from shapeir.findings import Finding
from shapeir.triton.config import ANY, fits, refusal
from shapeir.triton.schema import NO_TYPE, Message
from shapeir.wording import bracketed, listed

_ID = "CONTROL_SEQUENCE_CORRID"
_ID_TYPES = ("TYPE_UINT64", "TYPE_INT64", "TYPE_UINT32", "TYPE_INT32", "TYPE_STRING")
_FLAG_TYPES = {
    "int32_false_true": "TYPE_INT32",
    "fp32_false_true": "TYPE_FP32",
    "bool_false_true": "TYPE_BOOL",
}


def control_type(control: Message) -> str:
    """Return the type of the tensor that Triton feeds for a control."""
    if control.kind == _ID:
        return str(control.data_type)
    return next((_FLAG_TYPES[name] for name in _FLAG_TYPES if getattr(control, name)), NO_TYPE)


def sequence_faults(batching: Message) -> Iterator[Finding]:
    if not 0 <= (share := batching.direct.minimum_slot_utilization) <= 1:
        yield refusal("minimum_slot_utilization", f"is {share}, and must be from 0 to 1")
    items = batching.control_input
    for name, count in Counter(item.name for item in items).items():
        if not name:
            yield refusal("a control_input", "has no name")
        elif count > 1:
            yield refusal(f"control_input '{name}'", "is listed more than once")
    for kind, count in Counter(control.kind for item in items for control in item.control).items():
        if count > 1:
            yield refusal(kind, "is the kind of more than one control")
    for item in items:
        for fault in filter(None, map(_control_fault, item.control)):
            yield refusal(f"the control of '{item.name}'", fault)
    for state in batching.state:
        if reason := _initial_state_fault(state):
            yield refusal(f"the initial_state of '{state.input_name}'", reason)


def _control_fault(control: Message) -> str | None:
    given = [name for name in _FLAG_TYPES if getattr(control, name)]
    if control.kind == _ID:
        if given:
            return f"is the sequence's ID, which takes a data_type and no {given[0]}"
        if control.data_type not in _ID_TYPES:
            return f"is the sequence's ID, whose data_type must be {listed(_ID_TYPES, 'or')}"
    elif len(given) != 1:
        return f"needs exactly one of {listed(_FLAG_TYPES)}"
    elif (count := len(getattr(control, given[0]))) != 2:
        return f"needs two values in {given[0]}, not {count}"
    return None


def _initial_state_fault(state: Message) -> str | None:
    if len(state.initial_state) != 1:
        return "is given more than once" if state.initial_state else None
    [initial] = state.initial_state
    if not initial.name:
        return "has no name"
    if initial.data_type != state.data_type:
        return f"has the data_type {initial.data_type}, and the state has {state.data_type}"
    if ANY in initial.dims or not fits(initial.dims, state.dims):
        dims = bracketed(initial.dims)
        return f"has dims {dims}, and needs fixed ones that fit {bracketed(state.dims)}"
    if "zero_data" not in initial and "data_file" not in initial:
        return "needs zero_data or a data_file"
    return None
