"""Adding and removing the inputs and outputs of a model."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from shapeir.graph.editing import Editor
from shapeir.graph.loading import load
from tests import oracle
from tests.notation import model

VECTOR = helper.make_tensor_type_proto(TensorProto.FLOAT, [2])
X = np.array([1, -2], np.float32)


@pytest.fixture
def graph():
    return load(
        model("""g (float[2] x, float[2] b = {5, 5}) => (float[2] y, float[2] z) {
            [add] s = Add(x, b)  [neg] y = Neg(s)  [abs] z = Abs(x) }""")
    )


def results(editor, graph, **feeds):
    editor.apply()
    return {name: array.tolist() for name, array in oracle.run(graph.file.proto, feeds).items()}


def test_an_added_input_gets_a_free_name_and_can_be_read(graph):
    editor = Editor(graph)
    name = editor.add_input("x", VECTOR)
    editor.set_input(graph.node("abs"), 0, name)
    assert results(editor, graph, x=X, **{name: 3 * X})["z"] == [3, 6]


def test_a_removed_input_takes_its_default_along(graph):
    editor = Editor(graph)
    editor.remove_input(graph.producers["b"], X)
    assert results(editor, graph, x=X)["y"] == [-2, 4]
    assert [value.name for value in graph.file.proto.graph.input] == ["x"]
    assert "b" not in graph.producers


def test_an_input_that_is_still_read_cannot_be_removed(graph):
    editor = Editor(graph)
    editor.remove_input(graph.producers["x"])
    with pytest.raises(ValueError, match="nothing defines"):
        editor.apply()


@pytest.mark.parametrize("name", [None, "sum"])
def test_outputs_are_added_and_removed(graph, name):
    editor = Editor(graph)
    editor.remove_output("y")
    added = editor.add_output("s", VECTOR, name)
    assert results(editor, graph, x=X) == {"z": [1, 2], added: [6, 3]}
    assert (added, graph.operators("Neg")) == (name or "s", [])


@pytest.mark.parametrize("tensor", ["x", "y"])
def test_an_input_or_an_output_can_be_returned_under_another_name(graph, tensor):
    editor = Editor(graph)
    editor.add_output(tensor, VECTOR, "again")
    found = results(editor, graph, x=X)
    assert found["again"] == {"x": [1, -2], **found}[tensor]
