"""No command prints a name in a form that a terminal or a CI log would obey."""

import re
import shlex

import pytest

from shapeir.triton.reading import parse_config
from tests.command import shapeir
from tests.files.samples import saved
from tests.notation import model

MARKS = "##[error]###vso[task]##teamcity[x]"
OBEYED = re.compile(r"##\w*\[|^\s*::(?!(error|warning|notice) (file|title)=)|[\x1b\r]", re.M)
FORMATS = ["text", "json", "sarif", "junit", "github", "markdown"]
LINES = [
    *(f"check M --format {name}" for name in FORMATS),
    *(f"diff OLD M --format {name}" for name in FORMATS),
    *(f"verify M --format {name}" for name in ("text", "json", "github")),
    *(f"contract M --format {name}" for name in ("text", "json", "triton", "trtexec")),
    *(
        f"{line} --format {name}"
        for line in ("infer M", "cost M", "layout M --layout N8CX", "fix M -o OUT --fold")
        for name in ("text", "json")
    ),
    "verify M --precision float16",
    "infer M -o OUT --dim batch=1",
    "check M --dim absent=1",
]


def marked(path, marks):
    proto = model("""g (float[batch,8,n,4] x, float[2] spare) => (float[batch,8,n,4] y) {
        t = Transpose<perm = [0, 1, 2, 3]>(x)
        y = Softmax<axis = 0>(t)
    }""")
    for info in (*proto.graph.input, *proto.graph.output):
        info.name = marks + info.name
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param == "n":
                dim.dim_param = marks + "n"
    for node in proto.graph.node:
        node.name = marks + node.op_type
        node.input[:] = [marks + name for name in node.input]
        node.output[:] = [marks + name for name in node.output]
    return saved(proto, path)


@pytest.mark.parametrize("marks", [MARKS, f"::stop\n::stop\r\x1b[2J{MARKS}"], ids=["log", "all"])
@pytest.mark.parametrize("line", LINES)
def test_a_name_stays_text(line, marks, tmp_path):
    paths = {
        "M": marked(tmp_path / "m.onnx", marks),
        "OLD": marked(tmp_path / "old.onnx", marks + "old"),
        "OUT": tmp_path / "out.onnx",
    }
    sizes = ["--shape", "[1..4,8,1..4,4],[2]"] * line.startswith("contract")
    result = shapeir(*(paths.get(word, word) for word in line.split()), *sizes)
    assert "error" in result.out + result.err, "the name is not shown at all"
    assert not OBEYED.search(f"{result.out}\n{result.err}")


def test_the_escaped_names_are_still_those_of_the_model(tmp_path):
    command = ("contract", marked(tmp_path / "m.onnx", MARKS), "--shape", "[1,8,1..4,4],[2]")
    config = parse_config(shapeir(*command, "--format", "triton").out)
    assert config.inputs[0].name == f"{MARKS}x"
    flags = shlex.split(shapeir(*command, "--format", "trtexec").out)
    assert flags[0] == f"--minShapes={MARKS}x:1x8x1x4"
