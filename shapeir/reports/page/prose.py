"""Messages as HTML, with links to the nodes that they name and with commands as code."""

import re
from collections.abc import Iterable, Iterator, Mapping

from markupsafe import Markup

from shapeir.wording import printable

_CODE = r"(?<![^\s(])`(?P<code>[^`]+)`(?![^\s.,;:)'])"
_QUOTED = r"(?<!\w)'(?P<quoted>[^']*)'(?!\w)"
_WORD = r"(?P<word>[\w/#]+(?:[.:-]+[\w/#]+)*)"
_MOST_NAMES = 100


class Prose:
    """Marks up messages. `nodes` gives the number that the page's script has for each node."""

    def __init__(self, nodes: Mapping[str, int]) -> None:
        self._nodes = nodes

    def __call__(self, text: str, names: Iterable[str | None] = ()) -> Markup:
        """Return `text` as HTML. `names` are the nodes that it is known to be about."""
        known = [name for name in names if name and name in self._nodes][:_MOST_NAMES]
        return Markup().join(self._pieces(text, sorted(known, key=len, reverse=True)))

    def _pieces(self, text: str, names: list[str]) -> Iterator[str]:
        # Names come first and quotes are skipped, so that a backtick in a model's name stays.
        name = "|".join(map(re.escape, names)) or "(?!)"
        pattern = rf"(?P<name>{name})(?![.:-]*[\w/#])|{_CODE}|{_QUOTED}|{_WORD}"
        end = 0
        for match in re.finditer(pattern, text):
            if match["code"]:
                start, stop = match.span()
                piece = Markup("<code>{}</code>").format(printable(match["code"]))
            else:
                start, stop = match.span(match.lastgroup or 0)
                key = text[start:stop]
                if key not in names and not self._can_only_be_a_node(key):
                    continue
                link = Markup('<button type="button" class="link" data-node="{}">{}</button>')
                piece = link.format(self._nodes[key], printable(key))
            yield from (printable(text[end:start]), piece)
            end = stop
        yield printable(text[end:])

    def _can_only_be_a_node(self, word: str) -> bool:
        """Return whether `word` names a node, and is not also a plain word or a number."""
        return word in self._nodes and not word.isalnum()
