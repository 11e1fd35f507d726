import pytest

import shapeir
from shapeir.graph.provenance import module_path
from tests.notation import finding, model

BROKEN = 'g (float[2,3] x) => (float[?,?] y) { ["/block.0/mlp/MatMul"] y = MatMul(x, x) }'
DYNAMO_TRACE = """File "/site/torch/nn/modules/module.py", line 1, in call
  File "net.py", line 40, in forward
    return self.mlp(x)
  File "mlp.py", line 12, in forward
    return self.fc(x)
  File "/site/torch/nn/modules/linear.py", line 125, in forward"""


def test_a_finding_shows_the_innermost_line_of_the_users_own_code_and_its_module():
    proto = model(BROKEN)
    add = proto.graph.node[0].metadata_props.add
    add(key="pkg.torch.onnx.stack_trace", value=DYNAMO_TRACE)
    add(key="pkg.torch.onnx.name_scopes", value="['', 'layers.0', 'layers.0.fc', 'linear']")
    assert finding(proto).source == "mlp.py:12 in layers.0.fc"


def test_torchscript_leaves_its_trace_in_the_doc_string():
    proto = model(BROKEN)
    proto.graph.node[0].doc_string = "/site/torch/nn/linear.py(1): forward\nnet.py(7): forward\n"
    assert finding(proto).source == "net.py:7"


def test_without_metadata_the_module_comes_from_the_name():
    assert finding(BROKEN).source is None
    assert module_path(*shapeir.load(model(BROKEN)).operators()) == ("block.0", "mlp")


def dynamo_source(*files):
    """Return the source of a node whose frames, outermost first, are at lines 1, 2 and so on."""
    proto = model(BROKEN)
    frames = (f'File "{file}", line {at}, in forward\n    f(x)' for at, file in enumerate(files, 1))
    proto.graph.node[0].metadata_props.add(
        key="pkg.torch.onnx.stack_trace", value="\n  ".join(frames)
    )
    return finding(proto).source


def traced_source(*files):
    proto = model(BROKEN)
    frames = [f"{file}({at}): forward\n" for at, file in enumerate(files, 1)]
    proto.graph.node[0].doc_string = "".join(reversed(frames))
    return finding(proto).source


@pytest.mark.parametrize("source", [dynamo_source, traced_source])
@pytest.mark.parametrize(
    ("own", "python", "packages"),
    [
        ("net.py", "/usr/lib/python3.11/", "site-packages/"),
        ("/home/a/torch/net.py", "/usr/lib/python3.12/", "/usr/lib/python3/dist-packages/"),
        ("/srv/lib/net.py", "/c/lib/python3.9/", "/c/envs/torch/lib/python3.9/site-packages/"),
        (r"C:\My Models (2)\net.py", "C:\\Python311\\Lib\\", "C:\\v\\Lib\\site-packages\\"),
        (r"D:\lib\net.py", "C:\\c\\envs\\a\\lib\\", "C:\\c\\envs\\a\\lib\\site-packages\\"),
        ("<ipython-input-3-5f2c>", "/usr/lib/python3.11/", "/usr/lib/python3.11/dist-packages/"),
        ("/tmp/ipykernel_7/1234.py", "/usr/lib64/python3.11/", "/v/lib/python3.11/site-packages/"),
    ],
)
def test_the_users_frame_comes_first_and_the_librarys_after_it(source, own, python, packages):
    outer, inner, linear = (
        packages + name for name in ("timm/vit.py", "timm/mlp.py", "torch/nn/linear.py")
    )
    files = (packages + "IPython/shell.py", own, python + "contextlib.py", outer, inner, linear)
    assert source(*files, "<eval_with_key>") == f"{own}:2, through {inner}:5"
    assert source(outer, own, linear) == f"{own}:2"
    assert source(outer, inner, linear) == f"{inner}:2"
    assert source(linear) is None


def test_code_from_a_hub_is_a_librarys():
    hub = "/home/a/.cache/torch/hub/yolo/models/common.py"
    assert dynamo_source("net.py", hub) == f"net.py:1, through {hub}:2"


def test_verify_shows_the_source_of_a_node_and_of_the_reader_of_a_weight():
    for text in (
        "g (float[2] x) => (float[2] y) { n = Neg(x)\n e = Sub(n, x)\n y = Sqrt(e) }",
        "g (float[2] x) => (float[2] y) <float[2] w = {1, nan}> { y = Add(x, w) }",
    ):
        proto = model(text)
        proto.graph.node[-1].doc_string = "net.py(7): forward\n"
        (found,) = shapeir.verify(proto).findings
        assert (found.code, found.source) == ("not-finite", "net.py:7")
