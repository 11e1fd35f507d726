"""The four tools, each from a file to an annotated model.

Each imports its package when called, so that `python -m benchmarks.tools TOOL MODEL` pays for
one alone.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import onnx

GAVE_UP = 3
"""The exit status of a tool that stopped before the end of the model."""


class Answer(NamedTuple):
    """What a tool wrote. One that gives up keeps the shapes that it had found by then."""

    model: onnx.ModelProto
    finished: bool = True


def with_shapeir(path: Path) -> Answer:
    import shapeir

    try:
        return Answer(shapeir.infer(path))
    except shapeir.ShapeirError:
        return Answer(onnx.ModelProto(), finished=False)


def with_onnx(path: Path) -> Answer:
    model = onnx.load(path, load_external_data=False)
    try:
        return Answer(onnx.shape_inference.infer_shapes(model, data_prop=True))
    except onnx.shape_inference.InferenceError:
        return Answer(model, finished=False)


def with_onnxruntime(path: Path) -> Answer:
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    # The steps of its `infer_shapes`, which would throw an incomplete result away and leave a
    # copy of the model in the working directory.
    inference = SymbolicShapeInference(
        int_max=2**31 - 1, auto_merge=True, guess_output_rank=False, verbose=0
    )
    inference._preprocess(onnx.load(path, load_external_data=False))
    finished = False
    try:
        while inference.run_:
            finished = inference._infer_impl()
    except Exception:
        finished = False
    inference._update_output_from_vi()
    return Answer(inference.out_mp_, finished)


def with_onnx_shape_inference(path: Path) -> Answer:
    import onnx_ir
    import onnx_shape_inference

    model = onnx_ir.load(path)
    finished = True
    try:
        onnx_shape_inference.infer_symbolic_shapes(model)
    except Exception:
        finished = False
    return Answer(onnx_ir.to_proto(model), finished)


Tool = Callable[[Path], Answer]

PEERS: dict[str, Tool] = {
    "onnx": with_onnx,
    "onnxruntime": with_onnxruntime,
    "onnx-shape-inference": with_onnx_shape_inference,
}
TOOLS: dict[str, Tool] = {"shapeir": with_shapeir, **PEERS}

if __name__ == "__main__":
    sys.exit(0 if TOOLS[sys.argv[1]](Path(sys.argv[2])).finished else GAVE_UP)
