"""Small models and plugins for the tests of what passes, what fails and how that is reported."""

from pathlib import Path

import onnx

from tests.notation import model

GOOD = "g (float[batch,width] x) => (float[?,?] y) { y = Relu(x) }"
BROKEN = "g (float[2,3] x) => (float[?,?] y) { [product] y = MatMul(x, x) }"
BROKEN_TWICE = """g (float[2,3] x) => (float[?,?] y, float[?,?] z) {
    [product] y = MatMul(x, x)
    [another] z = MatMul(x, x)
}"""
WARNED = "g (float[4] x) => (float[4] y) { [late] y = Neg(t) [early] t = Relu(x) }"
UNKNOWN = "g (float[4] x) => (float[4] y) { [secret] t = local.Secret(x) [last] y = Relu(t) }"
EVEN = """g (float[batch,width] x) => (float[?,?,?] y) <int64[3] s = {0, -1, 2}> {
    [pairs] y = Reshape(x, s)
}"""

PLUGIN = '''
import os
import sys
from dataclasses import dataclass

from shapeir.plugin import Code, Pass

RULE = Code("house-rule", "Breaks a rule of the house.", {code})


@dataclass(frozen=True)
class House(Pass):
    """Applies the rule."""

    def run(self, context):
        name = context.graph.file.path.name
        {action}
'''
REPORTS = "context.report(RULE, None, f'{name} breaks the rule')"


def plugin(path, action=REPORTS, code=""):
    """Write a plugin whose pass is one statement, in which `name` is the model's file name."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(PLUGIN.format(action=action, code=code))
    return str(path)


def nodes(report):
    return [(finding.code, finding.node) for finding in report.findings]


def named(name):
    """Return a model with a fault, in which a node, a tensor and a dim have this name."""
    raw = name.encode(errors="surrogateescape")
    stand_in = "Q" * len(raw)
    proto = model(
        f"""g (float[{stand_in},3] {stand_in}) => (float[?,?] y) <float[1,1] w = {{1}}> {{
            [{stand_in}] y = MatMul({stand_in}, w)
        }}"""
    )
    return onnx.ModelProto.FromString(proto.SerializeToString().replace(stand_in.encode(), raw))
