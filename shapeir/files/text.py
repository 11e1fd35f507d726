"""onnx's three text formats, which a file's extension selects."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from shapeir.files.old_parser import IS_OLD_PARSER, parse_text
from shapeir.files.tensors import tensors_in
from shapeir.files.wire import MAX_DEPTH, TooDeepError
from shapeir.wording import printable

_LONGEST_REASON = 200


class TextError(Exception):
    """The text is no model. The message is the parser's, on one line."""


class TextFormat(NamedTuple):
    """One way to write a model as text."""

    name: str
    parse: Callable[[str], onnx.ModelProto]
    print: Callable[[onnx.ModelProto], str]
    essence: Callable[[onnx.ModelProto], object] = onnx.ModelProto.SerializeToString
    """What must survive being printed and parsed."""

    def read(self, data: bytes) -> onnx.ModelProto:
        """Return the model in `data`, or raise TextError or TooDeepError."""
        try:
            return self.parse(data.decode("utf-8-sig").replace("\r\n", "\n"))
        except UnicodeDecodeError:
            raise TextError("it is not UTF-8 text") from None
        except (RecursionError, DecodeError):
            raise TooDeepError from None
        except _PARSE_ERRORS as error:
            if re.search("Message too deep|maximum recursion depth", str(error)):
                raise TooDeepError from None
            raise TextError(_one_line(error)) from error

    def write(self, model: onnx.ModelProto) -> bytes:
        """Return the text of `model`, or raise as `read` does if that would lose something."""
        try:
            data = self.print(model).encode()
        except (json_format.Error, RuntimeError, TypeError, ValueError) as error:
            raise TextError(_one_line(error)) from error
        # Without a word, JSON garbles names that are not UTF-8, and ONNX text drops sparse tensors.
        if self.essence(self.read(data)) != self.essence(model):
            raise TextError("it does not read back the same")
        return data


# onnx's parser lets C++ exceptions through, as for a number that is out of range.
_PARSE_ERRORS = (
    onnx.parser.ParseError,
    json_format.ParseError,
    text_format.ParseError,
    IndexError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _parse_textproto(text: str) -> onnx.ModelProto:
    # This parser has no limit on depth, so the model is put through the one that has.
    return onnx.ModelProto.FromString(
        text_format.Parse(text, onnx.ModelProto()).SerializeToString()
    )


def _parse_onnx_text(text: str) -> onnx.ModelProto:
    # onnx's parser recurses in C++, where running out of stack ends the process.
    depth = 0
    for token in re.finditer(r'"(?:[^"\\]++|\\[\s\S])*+"?|#.*|([({<])|([)}]|(?<!=)>)', text):
        if token.lastindex == 1:
            depth += 1
            if depth > 2 * MAX_DEPTH:
                raise TooDeepError
        elif token.lastindex == 2:
            depth = max(depth - 1, 0)
    try:
        return parse_text(text)
    except onnx.parser.ParseError as error:
        stated = re.search(r"ir_version\s*:\s*(\d{1,9})", text)
        if IS_OLD_PARSER or (stated and int(stated[1]) > onnx.IR_VERSION):
            advice = f"the text may be newer than onnx {onnx.__version__}; try upgrading onnx"
            raise TextError(f"{_one_line(error)} ({advice})") from error
        raise


def _tensor_values(model: onnx.ModelProto) -> list[object]:
    return [*map(_value, tensors_in(model))]


def _value(tensor: onnx.TensorProto) -> object:
    try:
        array = onnx.numpy_helper.to_array(tensor)
    except (KeyError, TypeError, ValueError):
        return None  # External or damaged.
    return array.tolist() if array.dtype == object else array.tobytes()


_ONNX_TEXT = TextFormat("ONNX text", _parse_onnx_text, onnx.printer.to_text, _tensor_values)
_JSON = TextFormat(
    "ONNX JSON",
    lambda text: json_format.Parse(text, onnx.ModelProto()),
    lambda model: json_format.MessageToJson(model, preserving_proto_field_name=True),
)
_TEXTPROTO = TextFormat("protobuf text", _parse_textproto, text_format.MessageToString)
_BY_EXTENSION = {
    **dict.fromkeys((".onnxtxt", ".onnxtext"), _ONNX_TEXT),
    **dict.fromkeys((".json", ".onnxjson"), _JSON),
    **dict.fromkeys((".textproto", ".txtpb", ".prototxt", ".pbtxt"), _TEXTPROTO),
}


def text_format_of(path: Path) -> TextFormat | None:
    """Return the text format that a file's name asks for. Every other name means binary."""
    return _BY_EXTENSION.get(path.suffix.lower())


def _one_line(error: Exception) -> str:
    reason = error.args[0] if error.args else ""
    text = reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
    line = printable(" ".join(text.split()))
    half = _LONGEST_REASON // 2
    return line if len(line) <= _LONGEST_REASON else f"{line[:half]} ... {line[-half:]}"
