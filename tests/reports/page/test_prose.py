"""Links and code in messages."""

import re

import pytest

from shapeir.reports.page.prose import Prose

NODES = {"/a/Add": 0, "/a/Add_1": 1, "the": 2, "my `odd` node": 3, "<b>": 4, "30": 5}


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("from /a/Add_1, then /a/Add.", ["/a/Add"], "from [1 /a/Add_1], then [0 /a/Add]."),
        ("the 30 is at /a/Add_12", [], "the 30 is at /a/Add_12"),
        ("at the: other", ["the"], "at [2 the]: other"),
        ("run `fix <x>`", [], "run <code>fix &lt;x&gt;</code>"),
        ("at my `odd` node", ["my `odd` node"], "at [3 my `odd` node]"),
        ("tensor 'a `b`' and a ` alone", [], "tensor &#39;a `b`&#39; and a ` alone"),
        ("a`b of c`d has no rule", [], "a`b of c`d has no rule"),
        ("`a of `b has no rule", [], "`a of `b has no rule"),
        ("(`--dim`), `fix`.", [], "(<code>--dim</code>), <code>fix</code>."),
        ("at <b> or <i>", ["<b>", None], "at [4 &lt;b&gt;] or &lt;i&gt;"),
    ],
)
def test_nodes_become_links_and_backticks_code(text, names, expected):
    marked = str(Prose(NODES)(text, names))
    assert re.sub(r'<button .*?data-node="(\d)">(.*?)</button>', r"[\1 \2]", marked) == expected
