"""Small models, and copies of them that differ in one way."""

import onnx

_HEAD = '<ir_version: 8, opset_import: ["" : 17]>'


def model(body, outputs="float[n, 32] y", inputs="float[n, 32] x"):
    return onnx.parser.parse_model(f"{_HEAD} g ({inputs}) => ({outputs}) {{ {body} }}")


def chain(middle="Tanh", length=3, dtype=1, last="y = Cast <to = 1> (t{})", **interface):
    """Return a row of nodes that compute in `dtype`. That in the middle makes `wrong`."""
    lines = [f"t0 = Cast <to = {dtype}> (x)"]
    for at in range(2 * length):
        operator = ("Sin", "Neg", "Atan")[at % 3]
        lines += [f"wrong = {middle} (t{at})"] * (at == length)
        lines.append(f"t{at + 1} = {operator} ({'wrong' if at == length else f't{at}'})")
    built = model("\n".join([*lines, last.format(2 * length)]), **interface)
    for node in built.graph.node:
        node.name = f"make_{node.output[0]}"
    return built


def saved(path, proto):
    path.write_bytes(proto.SerializeToString())
    return path
