"""Small models that have a tensor in every place where one can be."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TEXT = """
<ir_version: 10, opset_import: ["" : 21]>
tiny (float[N, 4] x) => (float[N, 4] y) <float[4] w = {1, 2, 3, 4}> { y = Add(x, w) }
"""


def tiny():
    return onnx.parser.parse_model(TEXT)


def weight(name="w", size=2000, first=0):
    return numpy_helper.from_array(np.arange(first, first + size, dtype=np.float32), name)


def external(size=4, **entries):
    tensor = TensorProto(name="w", dims=[size], data_type=TensorProto.FLOAT)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def returning(tensor):
    """Return a model whose output is `tensor`, cast to float."""
    cast = helper.make_node("Cast", [tensor.name], ["y"], to=TensorProto.FLOAT)
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph([cast], "g", [], [output], [tensor])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def everywhere(new_tensor):
    """Return a model with the result of a call of `new_tensor` in each place."""
    model = tiny()

    def fill_sparse(sparse):
        sparse.values.CopyFrom(new_tensor())
        sparse.indices.CopyFrom(new_tensor())

    def fill_attribute(attribute):
        attribute.t.CopyFrom(new_tensor())
        attribute.tensors.append(new_tensor())
        fill_sparse(attribute.sparse_tensor)
        fill_sparse(attribute.sparse_tensors.add())
        attribute.g.initializer.append(new_tensor())
        attribute.graphs.add().node.add().attribute.add().t.CopyFrom(new_tensor())

    model.graph.initializer.append(new_tensor())
    fill_sparse(model.graph.sparse_initializer.add())
    fill_attribute(model.graph.node.add().attribute.add())
    function = model.functions.add()
    fill_attribute(function.node.add().attribute.add())
    fill_attribute(function.attribute_proto.add())
    training = model.training_info.add()
    training.initialization.initializer.append(new_tensor())
    training.algorithm.initializer.append(new_tensor())
    return model


def saved(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def hub_cache(root, model, data):
    """Lay a model and its `w.bin` out as Hugging Face does, and return the model's link."""
    saved(model, root / "blobs/aaa")
    (root / "blobs/bbb").write_bytes(data)
    folder = root / "snapshots/0123/onnx"
    folder.mkdir(parents=True)
    (folder / "model.onnx").symlink_to("../../../blobs/aaa")
    (folder / "w.bin").symlink_to("../../../blobs/bbb")
    return folder / "model.onnx"
