"""Node names in ONNX text, as in `[stem] y = Conv(x, w)`, which onnx 1.17 cannot parse."""

import re

from onnx import IR_VERSION, ModelProto
from onnx.parser import parse_model

_PARSER_READS_NAMES = IR_VERSION >= 11  # from onnx 1.18 on
_MARK = "__node_name_"
_STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
_NAMED_NODE = re.compile(
    rf"{_STRING}?|#.*|\[\s*+(\w++|{_STRING})\s*+\]([\w\s,]*+=\s*+[\w.]++)(?=\s*+[<(:])"
)


def parse_with_node_names(text: str) -> ModelProto:
    """Parse ONNX text. An old parser carries the index of each name in the operator's type."""
    if _PARSER_READS_NAMES:
        return parse_model(text)
    names: list[str] = []

    def mark(match: re.Match[str]) -> str:
        if not match[1]:  # a string or a comment
            return match[0]
        names.append(re.sub(r'\\(.)|"', r"\1", match[1]))
        return f"{match[2]}{_MARK}{len(names) - 1}"

    model = parse_model(_NAMED_NODE.sub(mark, text))
    nodes = [node for body in (model.graph, *model.functions) for node in body.node]
    for node in nodes:
        nodes += (inner for attribute in node.attribute for inner in attribute.g.node)
        op_type, _, index = node.op_type.rpartition(_MARK)
        if op_type and names:
            node.op_type, node.name = op_type, names[int(index)]
    return model
