import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.variations import Case, check_recipe, sparingly, zeros
from tests.oracle import data


def ml(op_type, pick, outputs=1, opset=1, fixed=(), **attributes):
    x = data(*pick((2,), (1,), *([] if "Tree" in op_type else [()])), 3)
    return Case(op_type, [x], attributes, outputs, fixed, domain="ai.onnx.ml", opset=opset)


def labels(pick, count, integers="ints"):
    return pick(
        {f"classlabels_{integers}": [*range(count)]}, {"classlabels_strings": [*"abcd"[:count]]}
    )


def linear_classifier(pick):
    rows, classes = pick((1, 2), (2, 2), (3, 3))
    return ml(
        "LinearClassifier",
        pick,
        2,
        coefficients=[1.0] * 3 * rows,
        intercepts=[0.0] * rows,
        **labels(pick, classes),
    )


def linear_regressor(pick):
    targets = pick(1, 2)
    return ml(
        "LinearRegressor",
        pick,
        coefficients=[1.0] * 3 * targets,
        intercepts=[0.0] * targets,
        targets=targets,
    )


def svm_classifier(pick):
    classes = pick(2, 3, 4)
    pairs = [0.5] * (classes * (classes - 1) // 2)
    model = pick(
        {
            "vectors_per_class": [1] * classes,
            "support_vectors": [1.0] * 3 * classes,
            "coefficients": [1.0] * classes * (classes - 1),
            **pick({}, {"prob_a": pairs, "prob_b": pairs}),
        },
        {"coefficients": [1.0] * 3 * classes},
    )
    return ml(
        "SVMClassifier",
        pick,
        2,
        rho=pairs,
        kernel_params=[1.0, 0.0, 3.0],
        **model,
        **labels(pick, classes),
    )


def svm_regressor(pick):
    model = pick(
        {"n_supports": 2, "support_vectors": [1.0] * 6, "coefficients": [1.0] * 2},
        {"n_supports": 0, "coefficients": [1.0] * 3},
    )
    return ml("SVMRegressor", pick, rho=[0.0], kernel_params=[1.0, 0.0, 3.0], **model)


def stump(pick, leaf, last):
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [pick(0, 2), 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        f"{leaf}_treeids": [0, 0],
        f"{leaf}_nodeids": [1, 2],
        f"{leaf}_ids": [0, last],
        f"{leaf}_weights": [1.0, 1.0],
    }


def tree_classifier(pick):
    classes = pick(2, 3)
    tree = stump(pick, "class", pick(0, classes - 1))
    return ml(
        "TreeEnsembleClassifier", pick, 2, pick(1, 3), **tree, **labels(pick, classes, "int64s")
    )


def tree_regressor(pick):
    targets = pick(1, 2)
    return ml(
        "TreeEnsembleRegressor",
        pick,
        1,
        pick(1, 3),
        n_targets=targets,
        **stump(pick, "target", targets - 1),
    )


def tree_ensemble(pick):
    dtype, targets = pick(np.float32, np.float64), pick(1, 2)
    attributes = {
        "n_targets": targets,
        "tree_roots": [0],
        "nodes_modes": onnx.numpy_helper.from_array(zeros(1, dtype=np.uint8)),
        "nodes_featureids": [pick(0, 2)],
        "nodes_splits": onnx.numpy_helper.from_array(data(1, dtype=dtype)),
        "nodes_truenodeids": [0],
        "nodes_trueleafs": [1],
        "nodes_falsenodeids": [1],
        "nodes_falseleafs": [1],
        "leaf_targetids": [0, targets - 1],
        "leaf_weights": onnx.numpy_helper.from_array(data(2, dtype=dtype)),
    }
    return Case("TreeEnsemble", [data(2, 3, dtype=dtype)], attributes, domain="ai.onnx.ml", opset=5)


RECIPES = [
    linear_classifier,
    linear_regressor,
    svm_classifier,
    svm_regressor,
    tree_classifier,
    tree_regressor,
    tree_ensemble,
]


@pytest.mark.parametrize("recipe", RECIPES)
@sparingly
@given(st.data())
def test_agrees_with_onnxruntime(recipe, draws):
    check_recipe(recipe, draws)
