from tests.notation import check, codes, shape

HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.preview.training": 1]>'


def graph(outputs, node):
    inputs = "float r, int64 t, float[N,3] a, float[5] b"
    return f"{HEADER} g ({inputs}) => (y) {{ {outputs} = ai.onnx.preview.training.{node} }}"


def test_an_optimiser_returns_its_tensors_and_then_their_states():
    text = graph("y, z, ya, za", "Adagrad (r, t, a, b, a, b, a, b)")
    assert [shape(text, name) for name in ("y", "z", "ya", "za")] == ["[N, 3]", "[5]"] * 2


def test_each_tensor_needs_its_gradient_and_states():
    assert codes(graph("y, v, h", "Adam (r, t, a, a, b)")) == ["wrong-arity"]
    assert codes(graph("y, v, h", "Adam (r, t, a, b, a, a)")) == ["broadcast-mismatch"]


def test_a_gradient_has_the_shape_of_its_variable():
    assert shape(graph("y", 'Gradient <xs = ["a"], zs = ["b"], y = "r"> (a, b)')) == "[N, 3]"


def test_an_optimiser_keeps_its_tensors_apart():
    report = check(graph("y, z, ya, za", "Adagrad (r, t, a, b, a, b, a, b)"))
    axes = report.inference.axes(report.graph.producers["y"])
    assert [(link.output, link.to) for link in axes.targets(4, 1)] == [(0, 1), (2, 1)]
    assert [link.input for link in axes.sources(1, 0)] == [3, 5, 7]
