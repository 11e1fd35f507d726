"""What earlier releases said about a whole model, so that baselines outlive a new wording.

A finding without a node is told from the others of its code only by its message. Each pattern here
is a message that a release wrote, and its groups are the facts that identify the finding. When you
reword such a message, keep those facts in it, and add its last released wording if that is missing.
"""

import re
from collections import Counter

RELEASED = {
    "graph-pieces": [r"on (\S+), the accelerator runs (\S+) of (\S+) nodes?, in (\S+) pieces?"],
    "kernel-maps": [r"(\S+) kernel maps? for (\S+) sparse layers?: .*"],
    "layout-dtype": [r"(\S+) holds only .*, so it leaves (\S+) tensors? of (.*) plain"],
    "missing-opset": [r"the model imports no opset"],
    "newer-opset": [r"the model imports (\S+) (\d+), but the installed onnx ends at \d+"],
    "oldest-release": [
        r"(no) release of onnxruntime from \S+ to \S+ loads the model",
        r"onnxruntime (\S+) is the oldest(?: known)? release that loads the model"
        r"(?:, as far as could be (checked))?(?:, but it fails on (.*))?",
    ],
    "pass-not-run": [
        r"only the passes (named) have run, and not .*",  # the list grows with each new pass
        r"(\S+) did not run: it requires (\S+), which .*",
    ],
    "sparse-parser": [r"every weight is a graph input, so this is an outline .*"],
    "target-version": [
        r"on (.*), a model must state its (IR) version",
        r"on (.*), (IR) version (\d+) is too new",
        r"on (.*), opset (\d+) of (\S+) is too new",
        r"on (tensorrt) .*, opset (\d+) is too (?:old|new)",
    ],
    "transposes-removed": [r"removed (\S+) Transposes? that did nothing"],
}
_WORD = re.compile(r"\w+(?:[.,-]\w+)*")
_JOINING_WORDS = {"and", "to"}


def is_reworded(code: str, old: str, new: str) -> bool:
    """Return whether `new` states the facts of the released message `old`."""
    if (before := _match(code, old)) is None:
        return False
    if after := _match(code, new):
        if code == "graph-pieces":
            return _is_no_worse(before.groups(), after.groups())
        return after.re == before.re and after.groups() == before.groups()
    return _words(" ".join(before.groups(""))) <= _words(new)


def _is_no_worse(before: tuple[str, ...], after: tuple[str, ...]) -> bool:
    """Compare two splits of one graph, which differ when a provider gains an operator."""
    counts = [text.replace(",", "") for text in (*before[1:], *after[1:])]
    if before[0] != after[0] or not all(text.isdecimal() and len(text) < 20 for text in counts):
        return False
    old_taken, old_total, old_pieces, taken, total, pieces = map(int, counts)
    return total == old_total and taken >= old_taken and pieces <= old_pieces


def _match(code: str, message: str) -> re.Match[str] | None:
    matches = (re.fullmatch(pattern, message) for pattern in RELEASED.get(code, ()))
    return next(filter(None, matches), None)


def _words(text: str) -> Counter[str]:
    return Counter(word for word in _WORD.findall(text) if word not in _JOINING_WORDS)
