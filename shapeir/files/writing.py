"""Writing a model with its weights, which are streamed and never loaded."""

from contextlib import ExitStack, suppress
from pathlib import Path

from google.protobuf.message import EncodeError
from onnx import ModelProto

from shapeir.files import wire
from shapeir.files.atomic import is_stream, replacing
from shapeir.files.data_files import DataFiles, data_locations, refusal
from shapeir.files.model_file import ModelFile
from shapeir.files.names import is_same_file
from shapeir.files.packing import NewData, has_data_outside, pack
from shapeir.files.tensors import tensors_in
from shapeir.files.termination import cleanup_on_termination
from shapeir.files.text import TextError, TextFormat, text_format_of


def restore_weights(file: ModelFile, proto: ModelProto) -> None:
    """Put the data that was left in `file` back into `proto`, in place."""
    for tensor in tensors_in(proto) if file.payloads or file.conversions else ():
        if conversion := file.conversion(tensor):
            tensor.raw_data = b"".join(conversion.chunks())
        elif file.payloads:
            file.payloads.restore(tensor)


def write_model(
    file: ModelFile, proto: ModelProto, out: Path, new_data: NewData | None = None
) -> None:
    """Write `proto`, which is `file.proto` or an edited copy, with its external data beside it."""
    text_format, added = text_format_of(out), dict(new_data or {})
    if (file.added_external or has_new_data_file(file)) and file.folder and not is_stream(out):
        proto, arrays = _with_data_outside(file, proto, out)
        added.update(arrays)
    pieces = _as_text(file, proto, text_format, out) if text_format else _binary(file, proto, out)
    # The copies are withdrawn unless the model follows them into place.
    with cleanup_on_termination(), ExitStack() as undo:
        with replacing(out) as stream:
            stream.writelines(wire.chunks_of(pieces))
            if not is_stream(out):
                stream.flush()  # a full disk must show before another run relies on the data files
                _place_data(file, proto, out, added, undo)
            held = None if is_stream(out) else file.payloads
            left = held if held and held.let_go_of(out) else None
        undo.pop_all()
    if left:
        left.follow(pieces)


def has_new_data_file(file: ModelFile) -> bool:
    """Return whether converted weights are external, so that all external data is packed anew."""
    return any(conversion.is_external for conversion in file.conversions.values())


def _with_data_outside(file: ModelFile, proto: ModelProto, out: Path) -> tuple[ModelProto, NewData]:
    """Return a copy of `proto` whose new arrays are in a new data file, and that file."""
    copy = ModelProto()
    copy.CopyFrom(proto)
    tensors = [
        tensor
        for tensor in copy.graph.initializer
        if tensor.name in file.added_external and tensor.raw_data and not file.conversion(tensor)
    ]
    if has_new_data_file(file):  # the old files would bring the old weights along
        tensors += (tensor for tensor in tensors_in(copy) if has_data_outside(file, tensor))
    return copy, pack(file, tensors, out) if tensors else {}


def _place_data(
    file: ModelFile, proto: ModelProto, out: Path, added: NewData, undo: ExitStack
) -> None:
    """Put the data files beside `out`: those of the original that it needs, and the `added`."""
    locations = {name: user for name, user in data_locations(proto).items() if name not in added}
    if any(is_same_file(out.parent / location, out) for location in locations):
        raise refusal(out, "the model's external data has that name; choose another")
    if file.folder is None:
        return
    with ExitStack() as drafts:
        files = DataFiles(out, drafts, undo)
        files.copy(file.folder, locations)
        for location, chunks in added.items():
            files.add(location, chunks)
        files.publish()


def _binary(file: ModelFile, proto: ModelProto, out: Path) -> wire.Pieces:
    with suppress(EncodeError, wire.WireError):
        pieces = file.splice(proto.SerializeToString())
        if sum(map(len, pieces)) <= wire.MAX_BYTES:
            return pieces
    raise refusal(out, "the model is past protobuf's limit of 2 GiB, or its limit on nesting")


def _as_text(file: ModelFile, proto: ModelProto, text_format: TextFormat, out: Path) -> wire.Pieces:
    whole = ModelProto()
    whole.CopyFrom(proto)
    restore_weights(file, whole)
    try:
        return [text_format.write(whole)]
    except (TextError, wire.TooDeepError) as error:
        reason = f"{text_format.name} cannot hold this model; write a .onnx file"
        raise refusal(out, reason) from error
