"""Where in the user's own code a node comes from, by what its exporter recorded."""

import re
from collections.abc import Iterable
from typing import TypeAlias

from shapeir.graph.attributes import text
from shapeir.graph.nodes import Node

Frame: TypeAlias = tuple[str, int]
"""A file and a line."""

_TRACEBACK = re.compile(r'^[ \t]*File "(?P<file>[^"\n]+)", line (?P<line>\d{1,9})', re.MULTILINE)
_TRACED = re.compile(r"^(?P<file>\S[^\n]*(\.py|>))\((?P<line>\d{1,9})\): ", re.MULTILINE)

# These two match paths with forward slashes. A project or an environment may be named `torch` too.
_MACHINERY = re.compile(
    r"""(^|-packages/)torch/
    | /torch/(nn|fx|jit|onnx|export|autograd|utils|_\w+)/
    | /lib(64)?/python3[\d.t]*/(?!(site|dist)-packages/)  # the standard library
    | (?i:python[\d.-]*|conda\d*|forge\d*|envs/[^/]+)/[Ll]ib/(?!site-packages/|python)  # on Windows
    | ^<(?!stdin|i?python-input)  # generated code, but not a prompt or a notebook's cell
    """,
    re.VERBOSE,
)
_LIBRARY = re.compile(r"(^|/)(site-packages|dist-packages|transformers_modules|torch/hub)/")
_LONGEST_RECORD = 1 << 16


def source_of(node: Node) -> str | None:
    """Return the user's line, the module and the library's line, as far as they are recorded."""
    return source_in(_frames(node), ".".join(_recorded_module(node))) if node.is_operator else None


def source_in(frames: Iterable[Frame], module: str) -> str | None:
    """Return the source of a call in a module, from its frames, innermost first."""
    if not (lines := _lines(frames)):
        return module or None
    return ", through ".join([f"{lines[0]} in {module}" if module else lines[0], *lines[1:]])


def module_path(node: Node) -> tuple[str, ...]:
    """Return the modules that hold a node, outermost first, from its metadata or its name."""
    if not node.is_operator:
        return ()
    if node.owner:
        return (*module_path(node.owner), node.owner.key.rpartition("/")[2].rpartition(" > ")[2])
    return _recorded_module(node) or (*filter(None, node.key.split("/")[:-1]),)


def _metadata(node: Node, key: str) -> str:
    found = (text(entry.value) for entry in node.proto.metadata_props if entry.key == key)
    return next(found, "")[:_LONGEST_RECORD]


def _recorded_module(node: Node) -> tuple[str, ...]:
    scopes = re.findall(r"'([^']*)'", _metadata(node, "pkg.torch.onnx.name_scopes"))[:-1]
    return tuple(re.split(r"\.(?!\d)", scopes[-1])) if scopes and scopes[-1] else ()


def _lines(frames: Iterable[Frame]) -> list[str]:
    """Return the user's innermost frame, and then the innermost of the libraries that it calls."""
    library: list[str] = []
    for file, number in frames:
        path, line = re.sub(r"\\+", "/", file), f"{file}:{number}"
        if _MACHINERY.search(path):
            continue
        if not _LIBRARY.search(path):
            return [line, *library[:1]]
        library.append(line)
    return library[:1]


def _frames(node: Node) -> list[Frame]:
    """Return the frames that dynamo, or TorchScript's script or trace, left, innermost first."""
    doc_string = text(node.proto.doc_string)[:_LONGEST_RECORD]
    traceback = _metadata(node, "pkg.torch.onnx.stack_trace") or doc_string
    found = [*reversed([*_TRACEBACK.finditer(traceback)]), *_TRACED.finditer(doc_string)]
    return [(frame["file"], int(frame["line"])) for frame in found]
