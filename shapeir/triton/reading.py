"""Reading a `config.pbtxt`."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from dataclasses import replace
from difflib import get_close_matches

from google.protobuf.text_format import ParseError

from shapeir.errors import OptionError
from shapeir.files.names import readable_path
from shapeir.triton.config import Config, Entry
from shapeir.triton.parsing import parse
from shapeir.triton.repository import model_folder
from shapeir.triton.schema import Message
from shapeir.triton.sequences import control_type
from shapeir.wording import printable, system_reason

MAX_BYTES = 4 << 20


def read_config(given: str) -> Config:
    """Return the config in a file, or raise OptionError with the line of its first fault."""
    path = readable_path(given, "the Triton config", pipes=False)
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            reason = f"is above the limit of {MAX_BYTES >> 20} MiB"
        elif content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or b"\0" in content:
            reason = "is not UTF-8 text, so Triton cannot parse it: it may be saved as UTF-16"
        else:
            # Triton takes any bytes in a comment.
            config = parse_config(content.decode("utf-8-sig", errors="replace"))
            folder = model_folder(path, config.fields)
            return replace(config, folder=folder, has_bom=content.startswith(BOM_UTF8))
    except OSError as error:
        reason = f"cannot be read: {system_reason(error)}"
    except ParseError as error:
        text = str(error)  # It quotes the line, however long, before it gives the cause.
        reason = f"is not valid: {text if len(text) < 400 else f'{text[:150]} ... {text[-250:]}'}"
    except RecursionError:
        reason = "is nested too deeply"
    raise OptionError(printable(f"the Triton config {path} {reason}"))


def parse_config(text: str) -> Config:
    top, unknown = parse(text)
    if unknown and not top.given and not get_close_matches(unknown[0].name, top.schema):
        raise ParseError("it has none of the fields of a model's config, such as 'input'")
    sequences = top.sequence_batching
    return Config(
        max_batch_size=top.max_batch_size,
        inputs=tuple(
            replace(_entry(item), optional=item.optional, is_ragged=item.allow_ragged_batch)
            for item in top.input
        ),
        outputs=tuple(map(_entry, top.output)),
        scheduler="".join(
            name for name in ("dynamic_batching", "sequence_batching") if name in top
        ),
        controls=tuple(
            Entry(item.name, control_type(control))
            for item in sequences.control_input
            for control in item.control
        ),
        state_inputs=tuple(Entry(state.input_name, state.data_type) for state in sequences.state),
        state_outputs=tuple(Entry(state.output_name, state.data_type) for state in sequences.state),
        # The backend counts each batch input as one, however many targets it names.
        batch_inputs=tuple(
            Entry(next(iter(item.target_name), ""), item.data_type) for item in top.batch_input
        ),
        batch_outputs=tuple(name for item in top.batch_output for name in item.target_name),
        fields=top,
        unknown=tuple(unknown),
    )


def _entry(item: Message) -> Entry:
    reshape = tuple(item.reshape.shape) if "reshape" in item else None
    return Entry(item.name, item.data_type, tuple(item.dims), reshape)
