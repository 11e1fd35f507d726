"""The oldest supported packages, and models that are newer than the installed ones."""

import tomllib
from pathlib import Path

import onnx
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import shapeir
from shapeir.files import old_parser, read_model
from shapeir.files.model_file import ARRAY_DTYPES
from shapeir.tensor import DType
from tests.notation import check, model

ROOT = Path(__file__).parents[1]
NEXT_OPSET = onnx.defs.onnx_opset_version() + 1


def versions(lines):
    requirements = [Requirement(line) for line in lines if not line.startswith("#")]
    return {need.name: Version(next(iter(need.specifier)).version) for need in requirements}


def test_the_oldest_set_is_the_floors():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    floors = versions(project["dependencies"] + project["optional-dependencies"]["runtime"])
    pinned = versions((ROOT / "tests/oldest.txt").read_text().splitlines())
    assert floors.items() <= pinned.items()


@pytest.mark.parametrize(
    ("inputs", "node", "dtype"),
    [
        ("int8[4] x", 'BitShift <direction = "LEFT"> (x, x)', DType.INT8),
        ("float16[4] x", "Celu(x)", DType.FLOAT16),
        ("uint8[4] x", "Sin(x)", DType.UINT8),
        ("float[4] x", "Relu <novelty = 1> (x)", None),
        ("float[4] x", "Relu(x, x)", None),
        ("float[4] x", "Novelty(x)", None),
        ("float[1,2,4] x, float[1,1,4] u", "TensorScatter(x, u)", None),
    ],
)
@pytest.mark.parametrize("target", [(), "webgpu", "onnxruntime==1.32"])
def test_a_newer_opset_gets_a_warning_and_no_error_at_a_node(inputs, node, dtype, target):
    report = check(f"g ({inputs}) => (y) {{ y = {node} }}", NEXT_OPSET, target=target)
    assert "newer-opset" in [finding.code for finding in report.findings]
    assert not [found for found in report.findings if found.node and found.severity == "error"]
    assert dtype is None or report.graph.type_of("y").dtype is dtype


def test_a_newer_opset_still_has_its_shapes_checked():
    report = check("g (float[3] a, float[4] b) => (y) { y = Add(a, b) }", NEXT_OPSET)
    assert "broadcast-mismatch" in [finding.code for finding in report.findings]


@pytest.mark.parametrize("dtype", [DType.BFLOAT16, DType.FLOAT8E5M2FNUZ, DType.FLOAT4E2M1], ids=str)
def test_a_constant_has_its_value_or_none(dtype):
    two_ones = {16: b"\x80\x3f" * 2, 8: b"\x40" * 2, 4: b"\x22"}[dtype.bits]
    tensor = onnx.TensorProto(dims=[2], data_type=dtype, raw_data=two_ones)
    file = read_model(model("g (float[1] x) => (y) { y = Relu(x) }"))
    assert file.data_fault(tensor, 2, dtype) is None
    array = file.array(tensor)
    assert array.tolist() == [1, 1] if dtype in ARRAY_DTYPES else array is None


@pytest.mark.parametrize(("ir_version", "opset"), [(99, 21), (10, 99)])
def test_verify_says_that_the_runtime_is_too_old(ir_version, opset):
    proto = model("g (float[2] x) => (float[2] y) { y = Relu(x) }", opset)
    proto.ir_version = ir_version
    findings = shapeir.verify(proto).findings
    assert {finding.code for finding in findings} == {"not-verified"}
    assert "newer than the installed onnxruntime" in findings[-1].message


def test_text_of_a_newer_ir_version_that_does_not_parse_says_so(tmp_path):
    path = tmp_path / "m.onnxtxt"
    path.write_text("<ir_version: 99> g (float3[4] x) => (y) { y = Relu(x) }")
    with pytest.raises(shapeir.ShapeirError, match="try upgrading onnx"):
        read_model(path)


def test_an_old_parser_is_given_node_names_and_omitted_inputs(monkeypatch):
    monkeypatch.setattr(old_parser, "IS_OLD_PARSER", True)
    graph = old_parser.parse_text(
        """<ir_version: 10, opset_import: ["": 21]> g (bool c, float[n] x) => (y) {
            # [comment] a = B(c)
            ["/a/Clip"] a = Clip <note = "[text] a = B(c)"> (x, "", x)
            y = If(c) <then_branch = t () => (float[n] b) { [inner] b = Neg(a) }>
        }"""
    ).graph
    clip, branch = graph.node
    assert (clip.name, clip.op_type, clip.input) == ("/a/Clip", "Clip", ["x", "", "x"])
    assert clip.attribute[0].s == b"[text] a = B(c)"
    assert (branch.name, branch.attribute[0].g.node[0].name) == ("", "inner")
