"""An exact sweep holds wherever onnxruntime runs, also on the empty inputs that it checks less."""

from itertools import product

import numpy as np
import pytest

from shapeir.analysis.shapes import Sizes
from shapeir.analysis.shapes.result import sweep_shapes
from shapeir.dims.substitution import Substitution
from shapeir.graph.loading import load
from shapeir.inference import Trait
from shapeir.ops import rule_book
from tests import notation, oracle


def exact(model):
    return sweep_shapes(load(model), rule_book(), Sizes(exact=True))


@pytest.mark.parametrize(
    "node",
    [
        "Concat<axis=0>(x, v)",
        "Concat<axis=2>(x, v, x)",
        "MatMul(x, v)",
        'Einsum<equation="abc,acd->abd">(x, v)',
        "Sum(x, v, x)",
        "GatherElements(x, zeros)",
        "ScatterElements(x, zeros, v)",
        "LayerNormalization(x, v)",
        "Expand(x, sizes)",
        "Reshape(x, sizes)",
        "Reshape<allowzero=1>(x, sizes)",
        'Resize(x, "", "", sizes)',
        "MaxPool<kernel_shape=[2], strides=[2]>(x)",
        "ArgMax<axis=2>(x)",
    ],
)
def test_shapes_and_requirements_hold_on_every_run(node):
    model = notation.model(
        f"""g (float[a,b,c] x, float[a,b,c] v) => (y) {{
            zeros = Cast<to=7>(v)  sizes = Shape(v)  y = {node} }}"""
    )
    inference, session, runs = exact(model), oracle.session(model), 0
    names = [f"{name}_dim{axis}" for name in "xv" for axis in range(3)]
    for sizes in product((0, 1, 2), repeat=6):
        feeds = {"x": np.zeros(sizes[:3], np.float32), "v": np.zeros(sizes[3:], np.float32)}
        if isinstance(results := oracle.run_session(session, feeds), dict):
            at, runs = Substitution.of(dict(zip(names, sizes))), runs + 1
            assert all(at.condition(r.holds) is not False for r in inference.requirements), sizes
            for dim, size in zip(inference.final_type("y"), results["y"].shape, strict=True):
                assert not isinstance(at(dim), int) or at(dim) == size, sizes
    assert runs


@pytest.mark.parametrize(
    ("node", "is_random"),
    [
        ("Dropout(x)", False),
        ("Dropout(x, ratio, no)", False),
        ("Dropout(x, ratio, yes)", True),
        ("Dropout(x, ratio, flag)", True),
        ("com.microsoft.BiasDropout(x, x, x, ratio, no)", False),
        ("com.microsoft.BiasDropout(x, x, x, ratio, yes)", True),
        ("local.Drop(x, ratio, no)", False),
        ("local.Drop(x, ratio, yes)", True),
    ],
)
def test_whether_a_node_is_random_depends_on_its_operands_and_its_body(node, is_random):
    inference = exact(
        notation.model(
            f"""g (float[n] x, bool flag) => (y)
                <float ratio = {{0.5}}, bool no = {{0}}, bool yes = {{1}}> {{ [it] y = {node} }}
            <domain: "local", opset_import: ["": 21]>
            Drop (x, ratio, mode) => (y) {{ y = Dropout(x, ratio, mode) }}"""
        )
    )
    assert (Trait.RANDOM in inference.traits(inference.graph.node("it"))) == is_random
