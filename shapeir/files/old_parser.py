"""ONNX text that onnx 1.17 cannot parse: `[name]` before a node, and `""` for an omitted input."""

import re

from onnx import IR_VERSION, ModelProto
from onnx.parser import parse_model

IS_OLD_PARSER = IR_VERSION < 11  # before onnx 1.18

_NAME, _OMITTED = "__node_name_", "__omitted"
_STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
_PIECE = re.compile(
    rf"{_STRING}?|#.*|=\s*+\["  # a string, a comment and an attribute's list hold no name
    rf"|\[\s*+(?P<name>\w++|{_STRING})\s*+\](?P<call>[\w\s,]*+=\s*+[\w.]++)(?=\s*+[<(:])"
    r'|(?P<inputs>\((?:[\w\s,]|"")*+\))'
)


def parse_text(text: str) -> ModelProto:
    """Parse ONNX text. The old parser gets marks, which are then replaced in the model."""
    if not IS_OLD_PARSER:
        return parse_model(text)
    names: list[str] = []

    def mark(match: re.Match[str]) -> str:
        if match["name"]:
            names.append(re.sub(r'\\(.)|"', r"\1", match["name"]))
            return f"{match['call']}{_NAME}{len(names) - 1}"
        return match[0].replace('""', _OMITTED) if match["inputs"] else match[0]

    model = parse_model(_PIECE.sub(mark, text))
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for node in nodes:
        nodes += (inner for attribute in node.attribute for inner in attribute.g.node)
        node.input[:] = ["" if name == _OMITTED else name for name in node.input]
        op_type, _, index = node.op_type.rpartition(_NAME)
        if op_type and names:
            node.op_type, node.name = op_type, names[int(index)]
    return model
