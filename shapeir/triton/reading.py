"""Reading a `config.pbtxt`.

protobuf's parser needs the whole schema, as it cannot skip an unknown list of messages such as
`instance_group [{...}]`. So this uses its tokenizer, and keeps only the fields that it needs.
"""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any, TypeAlias

from google.protobuf.text_format import ParseError, Tokenizer

from shapeir.errors import OptionError
from shapeir.files.names import readable_path
from shapeir.triton.config import DATA_TYPES, Config, Entry
from shapeir.wording import printable, suggestion, system_reason

MAX_BYTES = 4 << 20

_Message: TypeAlias = dict[str, list[Any]]
_Schema: TypeAlias = Mapping[str, "_Schema | Callable[[Tokenizer], object]"]
_CLOSING = {"{": "}", "<": ">"}


def read_config(given: str) -> Config:
    """Return the config in a file, or raise OptionError with the line of its first fault."""
    path = readable_path(given, "the Triton config", pipes=False)
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) <= MAX_BYTES:
            return parse_config(content.decode("utf-8-sig"))
        reason = f"is above the limit of {MAX_BYTES >> 20} MiB"
    except OSError as error:
        reason = f"cannot be read: {system_reason(error)}"
    except UnicodeDecodeError:
        reason = "is not UTF-8 text"
    except ParseError as error:
        reason = f"is not valid: {str(error)[:300]}"
    except RecursionError:
        reason = "is nested too deeply"
    raise OptionError(printable(f"the Triton config {path} {reason}"))


def parse_config(text: str) -> Config:
    top = _message(Tokenizer(re.split(r"\r\n?|\n", text)), _CONFIG, "")
    if top and top.keys().isdisjoint(_CONFIG):
        raise ParseError("it has none of the fields of a model's config, such as 'input'")
    sequences = _one(top, "sequence_batching", {})
    states = sequences.get("state", ())
    schedulers = [name for name in ("dynamic_batching", "sequence_batching") if name in top]
    if len(schedulers) > 1:
        raise ParseError("it has both dynamic_batching and sequence_batching")
    tensors = (*top.get("input", ()), *top.get("output", ()))
    return Config(
        backend=_one(top, "backend", ""),
        platform=_one(top, "platform", ""),
        max_batch_size=_one(top, "max_batch_size", 0),
        inputs=tuple(map(_entry, top.get("input", ()))),
        outputs=tuple(map(_entry, top.get("output", ()))),
        scheduler="".join(schedulers),
        server_inputs=(
            *map(_entry, sequences.get("control_input", ())),
            *(_entry(state, "input_name") for state in states),
            *(_entry(target, "target_name") for target in top.get("batch_input", ())),
        ),
        state_outputs=tuple(_entry(state, "output_name") for state in states),
        batch_outputs=tuple(
            name for target in top.get("batch_output", ()) for name in target.get("target_name", ())
        ),
        misspelt=(
            *_misspelt({*top}, _CONFIG),
            *_misspelt({name for tensor in tensors for name in tensor}, _TENSOR),
        ),
    )


def _entry(message: _Message, name_field: str = "name") -> Entry:
    reshape = _one(message, "reshape", None)
    return Entry(
        _one(message, name_field, ""),
        _one(message, "data_type", ""),
        tuple(message.get("dims", ())),
        None if reshape is None else tuple(reshape.get("shape", ())),
        _one(message, "optional", False),
        _one(message, "allow_ragged_batch", False),
    )


def _one(message: _Message, field: str, default: Any) -> Any:
    values = message.get(field) or [default]
    if len(values) > 1:
        raise ParseError(f"'{field}' is given more than once in one place")
    return values[0]


def _misspelt(fields: set[str], schema: _Schema) -> list[tuple[str, str]]:
    unknown = sorted(fields - schema.keys())
    return [
        (name, meant)
        for name in unknown
        for meant in get_close_matches(name.lower(), schema, n=1, cutoff=0.8)
    ]


def _message(tokens: Tokenizer, schema: _Schema, closing: str) -> _Message:
    """Read fields up to `closing`, or to the end. A field outside `schema` gets no values."""
    message: _Message = {}
    while not (tokens.TryConsume(closing) if closing else tokens.AtEnd()):
        if tokens.AtEnd():
            raise _fault(tokens, f"the file ends before a closing {closing}")
        name = tokens.ConsumeIdentifier()
        kind, has_colon = schema.get(name), tokens.TryConsume(":")
        if callable(kind) and not has_colon:
            raise _fault(tokens, f"expected a colon after '{name}'")
        values = []
        if not tokens.TryConsume("["):
            values.append(_value(tokens, kind))
        else:
            while not tokens.TryConsume("]"):
                if values:
                    tokens.Consume(",")
                values.append(_value(tokens, kind))
        message.setdefault(name, []).extend(() if kind is None else values)
        if not tokens.TryConsume(","):
            tokens.TryConsume(";")
    return message


def _value(tokens: Tokenizer, kind: "_Schema | Callable[[Tokenizer], object] | None") -> object:
    if callable(kind):
        return kind(tokens)
    if closing := _CLOSING.get(tokens.token):
        tokens.NextToken()
        return _message(tokens, kind or {}, closing)
    if kind is not None:
        raise _fault(tokens, "expected {")
    if tokens.token[:1] in ("'", '"'):
        return tokens.ConsumeByteString()
    return tokens.TryConsumeIdentifier() or tokens.ConsumeFloat()


def _fault(tokens: Tokenizer, reason: str) -> ParseError:
    """Return an error that has the line and the column of the current token."""
    return tokens.ParseError(reason)  # type: ignore[arg-type]  # the stub is wrong about it


def _data_type(tokens: Tokenizer) -> str:
    names = ["", *DATA_TYPES.values()]
    known = {**{str(at): name for at, name in enumerate(names)}, "TYPE_INVALID": ""}
    name = known.get(tokens.token, tokens.token)
    if name not in names:
        raise _fault(tokens, f"there is no type {name}: {suggestion(name, names[1:])}")
    tokens.NextToken()
    return name


def _integer(tokens: Tokenizer) -> int:
    number = tokens.ConsumeInteger()
    if number.bit_length() > 63:
        raise _fault(tokens, "the number does not fit in 64 bits")
    return number


_TEXT = Tokenizer.ConsumeString
_TENSOR: _Schema = {
    "name": _TEXT,
    "data_type": _data_type,
    "dims": _integer,
    "reshape": {"shape": _integer},
    "optional": Tokenizer.ConsumeBool,
    "allow_ragged_batch": Tokenizer.ConsumeBool,
}
_CONFIG: _Schema = {
    "name": _TEXT,
    "backend": _TEXT,
    "platform": _TEXT,
    "max_batch_size": _integer,
    "input": _TENSOR,
    "output": _TENSOR,
    "batch_input": {"target_name": _TEXT, "data_type": _data_type},
    "batch_output": {"target_name": _TEXT},
    "instance_group": {},
    "dynamic_batching": {},
    "sequence_batching": {
        "control_input": {"name": _TEXT},
        "state": {"input_name": _TEXT, "output_name": _TEXT, "data_type": _data_type},
    },
}
