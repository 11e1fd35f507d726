"""The facts in the messages that version 1 of a baseline stored about a whole model.

This table is complete, because later versions store the facts. Each group is named after a fact.
"""

import re

_IR_VERSION = r"(?:a model must state its IR version|IR version (?P<ir_version>\d+) is too new)"
_OPSET = r"opset (?P<opset>\d+) of (?P<domain>\S+) is too new"
_RELEASES = r"on (?P<target>\S+) (?P<releases>.*), "
_PATTERNS = {
    "graph-pieces": [
        r"on (?P<target>\S+), the accelerator runs (?P<taken>\S+) of (?P<nodes>\S+) nodes?, "
        r"in (?P<pieces>\S+) pieces?"
    ],
    "ir-version": [_IR_VERSION],
    "kernel-maps": [r"(?P<maps>\S+) kernel maps? for (?P<layers>\S+) sparse layers?: .*"],
    "layout-dtype": [r"(?P<layout>\S+) .* leaves (?P<tensors>\S+) tensors? of (?P<types>.*) plain"],
    "missing-opset": [r"the model (?P<opset>)imports no opset"],
    "newer-opset": [r"the model imports (?P<domain>\S+) (?P<opset>\d+), but .*"],
    "oldest-release": [
        r"no release of onnxruntime (?P<oldest>)from .*",
        r"onnxruntime (?P<oldest>\S+) is the oldest(?: known)? release that loads the model"
        r"(?:, as far as could be (?P<as_far_as>checked))?(?:, but it fails on (?P<fails_on>.*))?",
    ],
    "opset-version": [_OPSET],
    "pass-not-run": [
        r"only the passes (?P<passes>named) have run, .*",
        r"(?P<pass>\S+) did not run: it requires (?P<requires>\S+), which .*",
    ],
    "sparse-parser": [r"every weight is a graph input, so this is an (?P<model>outline) .*"],
    "target-data": [_RELEASES + "the verdict rests on .*"],
    "target-version": [
        _RELEASES + _IR_VERSION,
        _RELEASES + _OPSET,
        r"on (?P<target>tensorrt) .*, opset (?P<opset>\d+) is too (?:old|new)",
        _RELEASES + r"opset (?P<opset>\d+) may be too (?:old|new)",
    ],
    "transposes-removed": [r"removed (?P<count>\S+) Transposes? that did nothing"],
    "triton-doubt": [r"the config has the unknown field '(?P<field>.*)', which was not read"],
    "triton-load": [
        r"the config is for '(?P<backend>.*)', not for onnxruntime",
        r"max_batch_size is (?P<max_batch_size>\S+), which is below 0",
        r"the config has (?P<role>\w+) '(?P<name>.*)', and the model does not",
    ],
    "undecided-batch": [r"the (?P<undecided>rows) of the batch could not be proven independent.*"],
}


def facts_in(code: str, message: str) -> dict[str, str]:
    """Return the facts of a released message, or none if no release wrote it."""
    for pattern in _PATTERNS.get(code, ()):
        if match := re.fullmatch(pattern, message):
            return {name: _without_separators(text) for name, text in match.groupdict("").items()}
    return {}


def _without_separators(text: str) -> str:
    return text.replace(",", "") if re.fullmatch(r"[\d,]+", text) else text
