"""Linear models, support vector machines and ensembles of trees."""

from collections.abc import Sequence
from itertools import compress

from shapeir.dims import Dim, gt, le, lt
from shapeir.findings.operators import DIM_MISMATCH, INDEX_RANGE
from shapeir.inference import Op, rule
from shapeir.ops import macs
from shapeir.ops.ml.tables import DOMAIN, Column, column, length, require_lengths, rows_and_features
from shapeir.tensor import DType, TensorShape

_NODES = ("nodes_featureids", "nodes_truenodeids", "nodes_falsenodeids", "nodes_modes")


def _row_by_row(op: Op, x: TensorShape) -> str:
    """Return the axes of a predictor. A vector is a single row, which has no axis."""
    table = "n _" if x.rank > 1 else "_"
    return f"{table} -> n, n _" if op.op_type.endswith("Classifier") else f"{table} -> n _"


def _classified(rows: Dim, labels: Column, scores: int) -> tuple[TensorShape, TensorShape]:
    return TensorShape((rows,), labels.dtype), TensorShape((rows, scores))


@rule("LinearClassifier", domain=DOMAIN, axes=_row_by_row, macs=macs.linear_model)
def linear_classifier(op: Op, x: TensorShape) -> tuple[TensorShape, TensorShape]:
    strings = length(op, "classlabels_strings")
    labels = Column(DType.STRING, strings)
    labels = labels if strings else Column(DType.INT64, length(op, "classlabels_ints"))
    classes = length(op, "intercepts")
    if not classes:
        op.fail("an intercept for each class, but has none")
    if (count := length(op, "coefficients")) % classes:
        need = f"the same number of coefficients for each of {classes} classes"
        op.fail(need, count, blame="coefficients")
    if classes > 1 and labels.length < classes:
        op.fail("a label for each class, but has {} for {}", labels.length, classes)
    if classes == 1 and labels.length not in (0, 2):
        op.fail("two labels for its one score", labels.length)
    rows, features = rows_and_features(op, x)
    _require_coefficients(op, classes, features)
    return _classified(rows, labels, 2 if (classes, labels.length) == (1, 2) else classes)


@rule("LinearRegressor", domain=DOMAIN, axes=_row_by_row, macs=macs.linear_model)
def linear_regressor(op: Op, x: TensorShape, *, targets: int) -> TensorShape:
    op.require_at_least(1, targets=targets)
    rows, features = rows_and_features(op, x)
    _require_coefficients(op, targets, features)
    return TensorShape((rows, targets))


def _require_coefficients(op: Op, outputs: int, features: Dim) -> None:
    count = length(op, "coefficients")
    need = "a coefficient for each feature, but gets {} features for {}"
    fits = le(features, count // outputs)
    op.require(fits, need, features, count // outputs, code=DIM_MISMATCH, affects_dims=False)
    if op.proves(lt(features * outputs, count)):
        op.warn(f"has {count} coefficients, and onnxruntime reads only {features * outputs}")


@rule("SVMClassifier", domain=DOMAIN, axes=_row_by_row, macs=macs.uncounted)
def svm_classifier(
    op: Op, x: TensorShape, *, vectors_per_class: Sequence[int] = ()
) -> tuple[TensorShape, TensorShape]:
    labels = column(op, "classlabels_ints", "classlabels_strings")
    classes, vectors = labels.length, sum(vectors_per_class)
    if vectors and len(vectors_per_class) != classes:
        need = "one of 'vectors_per_class' for each label"
        op.fail(need, len(vectors_per_class), classes, blame="vectors_per_class")
    has_probabilities = require_lengths(op, "prob_a", "prob_b")
    rows = _svm_rows(op, x, vectors, classes)
    is_pairwise = vectors > 0 and not has_probabilities
    return _classified(
        rows, labels, max(2, classes * (classes - 1) // 2) if is_pairwise else classes
    )


@rule("SVMRegressor", domain=DOMAIN, axes=_row_by_row, macs=macs.uncounted)
def svm_regressor(op: Op, x: TensorShape, *, n_supports: int) -> TensorShape:
    return TensorShape((_svm_rows(op, x, n_supports, 1), 1))


def _svm_rows(op: Op, x: TensorShape, vectors: int, outputs: int) -> Dim:
    """Require the features of the support vectors, or with none those of a linear model."""
    for name in ("coefficients", "rho"):
        if not length(op, name):
            op.fail(f"'{name}' that is not empty", blame=name)
    if not op.has("kernel_params") or length(op, "kernel_params") not in (0, 3):
        op.fail("'kernel_params' of gamma, coef0 and degree", blame="kernel_params")
    rows, features = rows_and_features(op, x)
    name, count = ("support_vectors", vectors) if vectors > 0 else ("coefficients", outputs)
    if vectors > 0 and length(op, name) % count:
        op.fail(f"'{name}' in {count} rows of one length", length(op, name), blame=name)
    op.require_equal(features, length(op, name) // count, "numbers of features")
    return rows


@rule("TreeEnsembleClassifier", domain=DOMAIN, axes=_row_by_row)
def tree_classifier(op: Op, x: TensorShape) -> tuple[TensorShape, TensorShape]:
    labels = column(op, "classlabels_int64s", "classlabels_strings")
    return _classified(_forest_rows(op, x, "class", labels.length), labels, labels.length)


@rule("TreeEnsembleRegressor", domain=DOMAIN, axes=_row_by_row)
def tree_regressor(op: Op, x: TensorShape, *, n_targets: int) -> TensorShape:
    op.require_at_least(1, n_targets=n_targets)
    return TensorShape((_forest_rows(op, x, "target", n_targets), n_targets))


def _forest_rows(op: Op, x: TensorShape, leaf: str, outputs: int) -> Dim:
    require_lengths(op, *_NODES, "nodes_nodeids", "nodes_treeids", "nodes_values")
    require_lengths(op, *(f"{leaf}_{name}" for name in ("ids", "nodeids", "treeids", "weights")))
    _require_targets(op, f"{leaf}_ids", outputs)
    branches = (mode != "LEAF" for mode in op.attribute("nodes_modes", ()))
    last = max(compress(op.attribute("nodes_featureids", ()), branches), default=0)
    if op.opset < 3 and x.has_rank and x.rank == 1:  # onnxruntime reads only the first element
        x = x.with_dims(1, 1)
    return _rows_with_feature(op, x, last)


@rule("TreeEnsemble", domain=DOMAIN, axes=_row_by_row)
def tree_ensemble(
    op: Op, x: TensorShape, *, n_targets: int, nodes_featureids: Sequence[int]
) -> TensorShape:
    op.require_at_least(1, n_targets=n_targets)
    require_lengths(op, *_NODES, "nodes_trueleafs", "nodes_falseleafs", "nodes_splits")
    require_lengths(op, "leaf_targetids", "leaf_weights")
    _require_targets(op, "leaf_targetids", n_targets)
    for name in ("nodes_splits", "leaf_weights"):
        op.require_dtype(x, Column.of(op.attribute(name)).dtype)
    rows = _rows_with_feature(op, x, max(nodes_featureids, default=0))
    return x.with_dims(rows, n_targets)


def _rows_with_feature(op: Op, x: TensorShape, last: int) -> Dim:
    rows, features = op.ranked(x, 2)
    need = "every feature that its trees use, but they use feature {} and the input has {}"
    op.require(gt(features, last), need, last, features, code=INDEX_RANGE, affects_dims=False)
    return rows


def _require_targets(op: Op, name: str, outputs: int) -> None:
    if stray := [target for target in set(op.attribute(name, ())) if not 0 <= target < outputs]:
        op.fail(f"'{name}' from 0 to {outputs - 1}", max(stray), blame=name)
