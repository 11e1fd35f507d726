"""Protobuf's text format, as strictly as Triton reads it.

Protobuf's Python parser stops at the first unknown field, and takes text that the server's C++
parser refuses, such as `+8` or a no-break space. So this uses only its tokenizer.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from google.protobuf.text_format import ParseError, Tokenizer

from shapeir.triton.schema import CONFIG, ONE_OF, Kind, Message, Schema, default_of
from shapeir.wording import suggestion

_CLOSING = {"{": "}", "<": ">"}
_QUOTES = ('"', "'")
_INTEGER = re.compile(r"-?(0[xX][0-9a-fA-F]{1,32}|0[0-7]{0,32}|[1-9][0-9]{0,32})")
_RANGES = {
    "int32": range(-(2**31), 2**31),
    "int64": range(-(2**63), 2**63),
    "uint32": range(2**32),
    "uint64": range(2**64),
}
_STRAY = re.compile(r"""#.*|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|(?P<stray>[^ -~\t\v\f])""")
_MISTAKES = {
    "/": "a comment starts with #",
    "=": "a field is written `name: value`",
    "$": "a placeholder of a template is not filled in",
}


@dataclass(frozen=True)
class UnknownField:
    name: str
    line: int
    place: str  # the path of the message that has it, which is empty at the top level
    known: tuple[str, ...]  # the fields of that message


def parse(text: str) -> tuple[Message, list[UnknownField]]:
    """Return a config and the fields that were skipped in it, or raise ParseError."""
    parser = _Parser(re.split(r"\r\n?|\n", text))
    if parser.tokens.token == "{":
        raise parser.fault("it looks like JSON, and Triton reads protobuf's text format")
    return parser.message(CONFIG, (), ""), parser.unknown


class _Parser:
    def __init__(self, lines: list[str]) -> None:
        self.line = 0
        self.unknown: list[UnknownField] = []
        self.tokens = Tokenizer(self._checked(lines))

    def _checked(self, lines: list[str]) -> Iterator[str]:
        """Yield the lines. The tokenizer takes one when it needs it, which keeps `line` current."""
        for text in lines:
            self.line += 1
            for match in _STRAY.finditer(text):
                if stray := match["stray"]:
                    name = unicodedata.name(stray, f"U+{ord(stray):04X}").lower()
                    reason = f"the character '{name}' may stand only in a string or a comment"
                    raise ParseError(reason, self.line, match.start() + 1)
            yield text

    def fault(self, reason: str) -> ParseError:
        """Return an error that has the line and the column of the current token."""
        reason = _MISTAKES.get(self.tokens.token, reason)
        return self.tokens.ParseError(reason)  # type: ignore[arg-type]  # the stub is wrong

    def message(self, schema: Schema | None, path: tuple[str, ...], closing: str) -> Message:
        """Read fields up to `closing`, or to the end. Without a schema they are skipped."""
        tokens, message = self.tokens, Message(schema or {})
        while not (tokens.TryConsume(closing) if closing else tokens.AtEnd()):
            if tokens.AtEnd():
                raise self.fault(f"the file ends before the {closing} that closes '{path[-1]}'")
            if not (name := tokens.token).isidentifier():
                raise self.fault(f"expected the name of a field, not {name}")
            if schema is not None and name not in schema:
                self.unknown.append(UnknownField(name, self.line, ".".join(path), (*schema,)))
            self._field(message, (*path, name))
            if not tokens.TryConsume(","):
                tokens.TryConsume(";")
        return message

    def _field(self, message: Message, path: tuple[str, ...]) -> None:
        tokens, name = self.tokens, path[-1]
        kind = message.schema.get(name)
        if kind is not None and not isinstance(kind, list):
            self._refuse_second(message, name)
        single = kind[0] if isinstance(kind, list) else kind
        tokens.NextToken()
        if not tokens.TryConsume(":") and isinstance(single, str | tuple):
            raise self.fault(f"expected a colon after '{name}'")
        if kind is None:
            self._values(None, path)
        elif isinstance(kind, list):
            message.given.setdefault(name, []).extend(self._values(single, path))
        elif tokens.token == "[":
            raise self.fault(f"'{name}' takes one value, not a list")
        else:
            message.given[name] = self._value(kind, path)

    def _refuse_second(self, message: Message, name: str) -> None:
        rivals = next((group for group in ONE_OF if name in group), set())
        if given := (rivals - {name}) & message.given.keys():
            raise self.fault(f"it has both {min(given)} and {name}, and only one is allowed")
        kind = message.schema[name]
        # Protobuf cannot tell a plain field that has its default from one that was not given.
        is_plain = not (rivals or isinstance(kind, Mapping))
        if name in message and not (is_plain and message.given[name] == default_of(kind)):
            raise self.fault(f"'{name}' is given more than once in one place")

    def _values(self, kind: "Kind | None", path: tuple[str, ...]) -> list[object]:
        tokens = self.tokens
        if not tokens.TryConsume("["):
            return [self._value(kind, path)]
        values: list[object] = []
        while not tokens.TryConsume("]"):
            if values and not tokens.TryConsume(","):
                raise self.fault(f"expected a comma or ] in the list '{path[-1]}'")
            if tokens.token == "]":
                raise self.fault(f"the list '{path[-1]}' ends with a comma")
            values.append(self._value(kind, path))
        return values

    def _value(self, kind: "Kind | None", path: tuple[str, ...]) -> object:
        tokens = self.tokens
        if isinstance(kind, str):
            return self._scalar(kind, path[-1])
        if isinstance(kind, tuple):
            return self._choice(kind, path[-1])
        if closing := _CLOSING.get(tokens.token):
            tokens.NextToken()
            return self.message(kind if isinstance(kind, Mapping) else None, path, closing)
        if kind is not None:
            raise self.fault(f"expected {{ after '{path[-1]}'")
        if tokens.token.startswith(_QUOTES):
            return tokens.ConsumeByteString()
        return tokens.TryConsumeIdentifier() or self._scalar("double", path[-1])

    def _scalar(self, kind: str, name: str) -> object:
        tokens = self.tokens
        if kind in _RANGES:
            return self._integer(kind, name)
        if kind == "string":
            if not tokens.token.startswith(_QUOTES):
                raise self.fault(f"'{name}' takes a string in quotes")
            return tokens.ConsumeByteString().decode(errors="replace")
        try:
            return tokens.ConsumeBool() if kind == "bool" else tokens.ConsumeFloat()
        except ParseError:
            wanted = "true or false" if kind == "bool" else "a value"
            raise self.fault(f"expected {wanted} for '{name}', not {tokens.token}") from None

    def _integer(self, kind: str, name: str) -> int:
        tokens = self.tokens
        sign = -1 if tokens.TryConsume("-") else 1
        if not _INTEGER.fullmatch(tokens.token):
            raise self.fault(f"expected an integer for '{name}', not {tokens.token or 'the end'}")
        is_octal = re.match(r"-?0\d", tokens.token)
        number = sign * int(tokens.token, 8 if is_octal else 0)
        if number not in _RANGES[kind]:
            raise self.fault(f"'{name}' is of type {kind}, which cannot hold {number}")
        tokens.NextToken()
        return number

    def _choice(self, names: tuple[str, ...], name: str) -> str:
        token = self.tokens.token
        if _INTEGER.fullmatch(token):
            number = self._integer("int32", name)
            return names[number] if 0 <= number < len(names) else str(number)
        if token.startswith(_QUOTES):
            raise self.fault(f"the value of '{name}' is written without quotes")
        if token not in names:
            raise self.fault(f"'{name}' cannot be {token}: {suggestion(token.upper(), names)}")
        self.tokens.NextToken()
        return token
