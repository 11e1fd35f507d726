"""Where in the user's own code a node comes from, by what its exporter recorded."""

import re

from shapeir.graph.attributes import text
from shapeir.graph.nodes import Node

_FRAMES = (
    re.compile(r'^\s*File "(?P<file>[^"\n]+)", line (?P<line>\d+)', re.MULTILINE),  # dynamo
    re.compile(r"^(?P<file>\S[^\n]*\.py)\((?P<line>\d+)\): ", re.MULTILINE),  # TorchScript
)
_LIBRARY = re.compile(r"(^|[/\\])torch[/\\]|^<")
_LONGEST_RECORD = 1 << 16


def source_of(node: Node) -> str | None:
    """Return the source line and the module of a node, as far as they are recorded."""
    if not node.is_operator:
        return None
    line, module = _line(node), ".".join(_recorded_module(node))
    return f"{line} in {module}" if line and module else line or module or None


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


def _line(node: Node) -> str | None:
    """Return the innermost frame that is not PyTorch's own."""
    frames = [*_FRAMES[0].finditer(_metadata(node, "pkg.torch.onnx.stack_trace"))][::-1]
    frames += _FRAMES[1].finditer(text(node.proto.doc_string)[:_LONGEST_RECORD])
    own = (frame for frame in frames if not _LIBRARY.search(frame["file"]))
    return next((f"{frame['file']}:{frame['line']}" for frame in own), None)
