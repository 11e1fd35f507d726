"""A sequence gives the same whole as in pieces, with the state fed back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np

from shapeir.analysis.contract.samples import SampleKind
from shapeir.analysis.manager import Analyses
from shapeir.analysis.shapes import Inference
from shapeir.analysis.states import (
    can_feed,
    copied_from,
    fed_back,
    initial_states,
    is_named_as_state,
)
from shapeir.commands.name_patterns import Names, name_pairs
from shapeir.commands.verify.closeness import is_rounding_noise
from shapeir.commands.verify.properties.experiments import Experiment, Parts, Plan, Subject
from shapeir.commands.verify.properties.places import Places, Seen
from shapeir.commands.verify.properties.stream import Cut, NoCutError, Stream
from shapeir.commands.verify.runtime import RunError
from shapeir.commands.verify.sessions import Run, Tensors
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.commands.verify.trials import Trial
from shapeir.errors import OptionError
from shapeir.findings.runs import STATE_MISMATCH
from shapeir.tensor import TensorShape, describe
from shapeir.wording import listed

_HELP = (
    "check that each state is returned whole and under its own name, and that the positions and "
    "the causal mask count the cache"
)


def state_plans(subject: Subject) -> Iterator[Plan]:
    inference = subject.inference
    states = _named(inference, subject.state) or fed_back(Analyses.of(inference))
    plan = Plan("state", STATE_MISMATCH, is_named=bool(subject.state))
    if not states:
        yield replace(plan, reason="no output seems to be fed back; name one with --state")
        return
    pairs = [f"'{output}' feeds '{name}'" for output, name in states.items()]
    plan = replace(plan, guessed=None if subject.state else listed(pairs, most=2))
    try:
        experiment = _experiment(subject, states)
    except NoCutError as error:
        yield replace(plan, reason=str(error))
        return
    yield replace(
        plan,
        claim="a sequence gives another result in pieces than whole",
        experiments=[experiment],
        help=_HELP,
        keywords={"state": [f"{output}={name}" for output, name in states.items()]},
    )


def _named(inference: Inference, texts: Sequence[str]) -> dict[str, str]:
    """Return the states that `--state` names."""
    outputs = Names("the model", inference.graph.main.outputs)
    inputs = Names("the model", [*inference.declared])
    found: dict[str, str] = {}
    for text in texts:
        sides = [(text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == "="]
        if not sides:
            raise OptionError(f"cannot read --state '{text}': write it like OUTPUT=INPUT")
        left, right = next((pair for pair in sides if pair[0] in outputs.known), sides[0])
        for output, name in name_pairs(left.strip(), right.strip(), outputs, inputs):
            _require_fit(inference, output, name)
            for other in found.items():
                if (other[0] == output) != (other[1] == name):
                    raise OptionError(
                        f"--state gives both {'='.join(other)} and {output}={name}: "
                        "one output feeds one input"
                    )
            found[output] = name
    return found


def _require_fit(inference: Inference, output: str, name: str) -> None:
    given, taken = inference.value(output).type, inference.value(name).type
    if not can_feed(given, taken):
        raise OptionError(
            f"--state cannot feed '{output}', which is {describe(given)}, "
            f"to '{name}', which is {describe(taken)}"
        )


def _experiment(subject: Subject, states: Mapping[str, str]) -> Experiment:
    inference, dims = subject.inference, subject.inference.axis_flow.dims
    for name in states.values():
        if not isinstance(inference.value(name).type, TensorShape):
            raise NoCutError(f"the state '{name}' is not a tensor")
    stream = Stream(subject, states)
    _require_all_states(subject, stream)
    cut = stream.cut()
    compared = _compared(inference, stream)
    untimed = [name for name in compared if not any(map(stream.rate, dims(name)))]
    origins = (origin for name in untimed for origin in copied_from(inference, name))
    final = {*untimed, *(origin for origin in origins if not any(map(stream.rate, dims(origin))))}
    if not subject.state:
        _require_no_lookahead(subject, stream, cut, compared)

    def parts(whole: Seen, pieces: Sequence[Seen]) -> Parts | None:
        if whole.is_output and whole.tensor not in compared:
            return None
        if whole.tensor in final:
            return whole.array, pieces[-1].array
        return _parts(inference, stream, cut, whole, pieces)

    how = f"in pieces of {listed([*map(str, cut.lengths)])}"
    trial = Trial(SampleKind.SMALL, cut.sizes)
    return Experiment(trial, cut.feeds, partial(_run_pieces, stream, cut), parts, how)


def _require_all_states(subject: Subject, stream: Stream) -> None:
    """Refuse a model with one more state, as pieces would differ for lack of it."""
    inference, dims = subject.inference, subject.inference.axis_flow.dims
    shapes = {dims(name) for name in stream.carried.values()}
    for name in filter(is_named_as_state, stream.others):
        is_data = name in stream.timed or not inference.value(name).shape.dtype.is_float
        if not is_data and (dims(name) in shapes or not subject.state):
            raise NoCutError(f"no output is known to feed '{name}'; name one with --state")


def _compared(inference: Inference, stream: Stream) -> set[str]:
    """Return the outputs that run along the time, or else the states of a recurrent node.

    An output without that axis may be pooled over one call, so pieces need not give it.
    """
    dims, outputs = inference.axis_flow.dims, inference.graph.main.outputs
    if timed := {name for name in outputs if any(map(stream.rate, dims(name)))}:
        return timed
    for node in inference.graph.operators():
        runs_forward = node.attributes.get("direction", "forward") == "forward"
        if initial_states(inference, node) and runs_forward and stream.time in dims(node.inputs[0]):
            return {*stream.carried}
    raise NoCutError(f"each call gives one result, however large {stream.time} is")


def _require_no_lookahead(subject: Subject, stream: Stream, cut: Cut, compared: set[str]) -> None:
    """Refuse a model whose first piece differs already, since no state has come back by then."""
    inference, feeds = subject.inference, stream.piece(cut, 0, cut.lengths[0], {})
    try:
        runs = [(fed, subject.run(fed)) for fed in (cut.feeds, feeds)]
    except RunError:
        return  # the experiment fails too, and says so
    places, tolerance = Places(inference), Tolerance().following(inference)
    for name in sorted(compared - stream.states.keys()):
        whole, first = (Seen(name, got[name], fed, places, True) for fed, got in runs)
        parts = _parts(inference, stream, cut, whole, [first])
        if not parts or inference.dependence.is_random(name) or not tolerance.difference(*parts):
            continue
        if parts[0].dtype.kind != "f" or not is_rounding_noise(*parts, tolerance.least):
            raise NoCutError(f"'{name}' depends on later positions, which no state can carry")


def _run_pieces(stream: Stream, cut: Cut, run: Run) -> None:
    states: Tensors = {}
    for start, length in zip(accumulate(cut.lengths, initial=0), cut.lengths):
        outputs = run(stream.piece(cut, start, length, states))
        # After the first call, a merged decoder returns dummies for what it writes once.
        fed = stream.carried if start else stream.states
        states = {**states, **{name: outputs[output] for output, name in fed.items()}}


def _parts(
    inference: Inference, stream: Stream, cut: Cut, whole: Seen, pieces: Sequence[Seen]
) -> Parts | None:
    """Return the pieces of a tensor, and the parts of the whole that end where they end."""
    rates = [*map(stream.rate, inference.axis_flow.dims(whole.tensor))]
    if len(rates) != whole.array.ndim or any(p.array.ndim != len(rates) for p in pieces):
        return None
    if not any(rates):
        return None
    # An axis that is longer than the time may be upsampled, or merged with heads or the batch.
    may_upsample = whole.is_output and not stream.growing
    expected, found = [], []
    for piece, end in zip(pieces, accumulate(cut.lengths)):
        in_whole, in_piece = [], []
        for rate, size, own in zip(rates, whole.array.shape, piece.array.shape):
            if rate is None or (rate > 1 and not may_upsample) or (not rate and size != own):
                return None
            stop = max(0, size - int(rate * (sum(cut.lengths) - end)))
            in_whole.append(slice(stop - min(own, stop), stop))
            in_piece.append(slice(own - min(own, stop), own))
        expected.append(whole.array[tuple(in_whole)].ravel())
        found.append(piece.array[tuple(in_piece)].ravel())
    return np.concatenate(expected), np.concatenate(found)
