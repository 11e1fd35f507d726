"""One real object of each documented type, reached only by documented ways."""

from functools import cache
from importlib import import_module
from pathlib import Path

import shapeir
from shapeir import plugin

HERE = Path(__file__).parent
MODELS = HERE / "project" / "models"
SECOND = HERE / "second"
PROGRAMS = HERE / "programs"
MODULES = (
    "shapeir",
    "shapeir.plugin",
    "shapeir.testing",
    "shapeir_passes",
    "shapeir_passes.sparse.minkowski",
)


@cache
def objects():
    """Return the objects by the names that `surface.txt` gives them."""
    found = {name: import_module(name) for name in MODULES}

    @plugin.rule("FoldTime", domain="acme")
    def keep_op(op, x, *, factor: int):
        found.update(op=op, layers=found[MODULES[-1]].Minkowski(op, dimension=3))
        return x

    @plugin.as_pass
    def keep_context(context):
        node = next(iter(context.graph.operators()))
        found.update(context=context, edit=context.edit, node=node, value=context.value("mel"))

    def keep_step(step):
        found.update(step=step, operand=step.inputs[0])

    shapeir.check(PROGRAMS / "speech.onnxtxt", plugin=[keep_op, keep_context])
    engine = plugin.Engine("keep", shapeir.Layout.N8CX, {"Conv": keep_step})
    report = shapeir.check(MODELS / "cnn.onnxtxt", plugin=engine, engine="keep")
    sparse = shapeir.check(MODELS / "centerpoint.onnxtxt")
    network = sparse.passes.result("sparse-networks")
    stem = next(iter(sparse.graph.operators("SparseConvolution")))
    manager = shapeir.PassManager()
    outcome = manager.run(shapeir.load(MODELS / "cnn.onnxtxt"))
    return found | {
        "report": report,
        "graph": report.graph,
        "contract": report.contract,
        "line": report.contract.lines[0],
        "finding": sparse.findings[0],
        "summary": shapeir.check_all(MODELS / "cnn.onnxtxt")[0],
        "manager": manager,
        "outcome": outcome,
        "mask": outcome.ran,
        "shape": shapeir.TensorShape([2, 3]),
        "permutation": shapeir.Permutation((1, 0)),
        "network": network,
        "coordinates": network.coordinates(stem.outputs[0]),
        "kernel_map": next(iter(network.kernel_maps)),
    }
