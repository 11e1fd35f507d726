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
