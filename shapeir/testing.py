"""Assertions for pytest, about models and about the rules of plugins.

A model is a path, a ModelProto, or ONNX text, whose header may be left out. Other keywords are
those of `shapeir.check`.
"""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from shapeir.dims import Dim, bounds, evaluate
from shapeir.files import ModelSource
from shapeir.files.old_parser import parse_text
from shapeir.findings import Code, Finding
from shapeir.findings.operators import DTYPE_MISMATCH, INVALID_ATTRIBUTE
from shapeir.inference import Rule
from shapeir.reports.findings import finding_rows
from shapeir.reports.notebook import check
from shapeir.reports.terminal import plain
from shapeir.session.options import Keywords
from shapeir.session.report import Report
from shapeir.tensor import DType, TensorShape
from shapeir.wording import bracketed, counted, suggestion

__all__ = ["assert_finding", "assert_rule_agrees", "assert_shapes", "assert_valid"]

__tracebackhide__ = True  # pytest then shows a failure at the line of the test

_OPSET, _IR_VERSION = 21, 10
_DOMAIN_IN_TEXT = re.compile(r"=\s*([A-Za-z_][\w.]*)\.[A-Za-z_]\w*\s*[<(]")
_NO_KERNEL = re.compile("is not a registered function/op|No Op registered|NOT_IMPLEMENTED")

_BUGS = (
    AttributeError,
    ImportError,
    MemoryError,
    NameError,
    NotImplementedError,
    OSError,
    RecursionError,
    StopIteration,
    SyntaxError,
)
"""What a reference raises because of its own code, never to refuse its inputs."""

_Arrays = Sequence[NDArray[Any]]


def assert_valid(model: ModelSource, **options: Unpack[Keywords]) -> Report:
    """Assert that a model passes the check, and return the report."""
    report = check(_model(model), **options)
    if not report.ok:
        raise AssertionError(f"the model fails the check{_findings(report)}")
    return report


def assert_shapes(
    model: ModelSource,
    shapes: Mapping[str, str | Sequence[int | str] | TensorShape],
    **options: Unpack[Keywords],
) -> Report:
    """Assert that a model is valid, and that tensors have shapes such as `[batch, 2*n]` or `8x3`.

    A `TensorShape` has its dtype compared too.
    """
    report = assert_valid(model, **options)
    differences = (_difference(report, name, wanted) for name, wanted in shapes.items())
    if lines := [f"\n  {difference}" for difference in differences if difference]:
        raise AssertionError(f"shapes differ:{''.join(lines)}{_findings(report, quiet=True)}")
    return report


def assert_finding(
    model: ModelSource, code: str | Code, node: str | None = None, **options: Unpack[Keywords]
) -> Finding:
    """Assert that a model gives a finding, at the key `node` if that is given, and return it."""
    report, name = check(_model(model), **options), code if isinstance(code, str) else code.name
    for finding in report.findings:
        if finding.code == name and node in (None, finding.node):
            return finding
    place = f" at {node}" if node else ""
    raise AssertionError(f"expected the finding {name}{place}{_findings(report)}")


def assert_rule_agrees(
    rule: Rule[..., Any],
    *inputs: Any,
    reference: Callable[..., Any] | None = None,
    attributes: Mapping[str, Any] | None = None,
    outputs: int = 1,
    op_type: str | None = None,
    library: str | os.PathLike[str] | None = None,
) -> None:
    """Assert that a rule gives the shapes and dtypes of a real run, or fails where that does.

    The run is `reference(*inputs, **attributes)`, or else onnxruntime's, with the custom operators
    of `library`. A numpy array is an input, a list or a number is a constant, and None is omitted.
    The rule is tried on the sizes themselves, and on symbols whose formulas are then evaluated.
    """
    attributes = attributes or {}
    arrays = [x if x is None or isinstance(x, np.ndarray) else _array(x) for x in inputs]
    feeds = {f"x{slot}": x for slot, x in enumerate(inputs) if isinstance(x, np.ndarray)}
    truth = _call(reference, arrays, attributes) if reference else None
    count = len(truth) if isinstance(truth, list) else outputs
    node = _node(rule, op_type or rule.op_types[0], arrays, count, attributes)
    sizes = {f"{n}_{axis}": size for n, x in feeds.items() for axis, size in enumerate(x.shape)}
    models = [_one_node_model(rule, node, arrays, feeds, is_named) for is_named in (False, True)]
    if truth is None:
        truth = _run(models[1], feeds, library)
    given = ", ".join("omitted" if x is None else f"{x.dtype} {list(x.shape)}" for x in arrays)
    for model, manner in zip(models, ("on numbers", "on symbols")):
        report = check(model, plugin=rule)
        if lines := [*_disagreements(report, truth, feeds, sizes)]:
            other = getattr(reference, "__name__", "its reference") if reference else "onnxruntime"
            subject = f"{manner}, the rule for {node.op_type}({given}) disagrees with {other}"
            raise AssertionError("\n  ".join((f"{subject}:", *lines)))


def _model(model: ModelSource) -> ModelSource:
    if not (isinstance(model, str) and "=>" in model):
        return model
    if not re.match(r"(\s|#.*)*+<", model):
        imports = {"": _OPSET, **dict.fromkeys(_DOMAIN_IN_TEXT.findall(model), 1)}
        listed = ", ".join(f'"{domain}": {version}' for domain, version in imports.items())
        model = f"<ir_version: {_IR_VERSION}, opset_import: [{listed}]> {model}"
    return parse_text(model)


def _findings(report: Report, quiet: bool = False) -> str:
    if not report.findings:
        return "" if quiet else ", but there are no findings"
    return f"\n\nThe findings are:\n\n{plain(finding_rows(report.findings)).rstrip()}"


def _difference(report: Report, name: str, wanted: Any) -> str | None:
    graph = report.graph
    if name not in graph.producers:
        return f"{name}: there is no such tensor; {suggestion(name, graph.producers)}"
    actual = graph.shape(name)
    if isinstance(wanted, TensorShape) and wanted.dtype is not actual.dtype:
        return f"{name}: expected {wanted.dtype} {wanted}, but it is {actual.dtype} {actual}"
    text = str(wanted) if isinstance(wanted, str | TensorShape) else bracketed(wanted)
    if text == str(actual) or _dims(text) == _dims(str(actual)):
        return None
    return f"{name}: expected {text}, but it is {actual}"


def _dims(text: str) -> tuple[Dim, ...] | None:
    """Return dims in which a name is only a name, so that `n*2` equals `2*n`."""
    shape = TensorShape.parse(text)
    return shape.dims if shape.has_rank else None


def _array(constant: Any) -> NDArray[Any]:
    array = np.array(constant)
    is_python_float = array.dtype == np.float64 and not isinstance(constant, np.generic)
    return array.astype(np.float32 if array.size else np.int64) if is_python_float else array


def _node(
    rule: Rule[..., Any],
    op_type: str,
    arrays: Sequence[NDArray[Any] | None],
    outputs: int,
    attributes: Mapping[str, Any],
) -> onnx.NodeProto:
    names = ["" if array is None else f"x{slot}" for slot, array in enumerate(arrays)]
    results = [f"y{slot}" for slot in range(outputs)]
    node = helper.make_node(op_type, names, results, op_type, domain=rule.domain)
    node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
    return node


def _one_node_model(
    rule: Rule[..., Any],
    node: onnx.NodeProto,
    arrays: Sequence[NDArray[Any] | None],
    feeds: Mapping[str, NDArray[Any]],
    is_named: bool,
) -> onnx.ModelProto:
    graph = onnx.GraphProto(name="rule", node=[node], output=[{"name": n} for n in node.output])
    for name, x in zip(node.input, arrays):
        if x is not None and name in feeds:  # a named dim is assumed not to be 0
            dims = [f"{name}_{i}" if is_named and n else n for i, n in enumerate(x.shape)]
            graph.input.append(helper.make_tensor_value_info(name, _dtype(x), dims))
        elif x is not None:
            graph.initializer.append(numpy_helper.from_array(x, name))
    version = min(max(rule.since, 1 if rule.domain else _OPSET), rule.until)
    imports = [helper.make_opsetid(*opset) for opset in {"": _OPSET, rule.domain: version}.items()]
    return helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=imports)


def _dtype(array: NDArray[Any]) -> DType:
    return DType.of(helper.np_dtype_to_tensor_dtype(array.dtype))


def _call(
    reference: Callable[..., Any], arrays: Sequence[Any], attributes: Mapping[str, Any]
) -> _Arrays | Exception:
    try:
        results = reference(*arrays, **attributes)
    except _BUGS as error:
        raise AssertionError(f"the reference is broken: it raises {error!r}") from error
    except Exception as error:
        traceback = error.__traceback__
        never_began = inspect.isfunction(reference) and traceback and not traceback.tb_next
        if never_began:
            raise AssertionError(f"the reference cannot take these arguments: {error}") from error
        return error
    return [*map(np.asarray, results if isinstance(results, tuple | list) else [results])]


def _run(
    model: onnx.ModelProto, feeds: Mapping[str, Any], library: str | os.PathLike[str] | None
) -> _Arrays | Exception:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if library:
        options.register_custom_ops_library(os.fspath(library))
    try:
        data, providers = model.SerializeToString(), ["CPUExecutionProvider"]
        return [*onnxruntime.InferenceSession(data, options, providers).run(None, feeds)]
    except Exception as error:
        if _NO_KERNEL.search(str(error)):
            advice = "give a `reference` function or a `library`"
            raise AssertionError(
                f"onnxruntime cannot run this operator: {advice}\n{error}"
            ) from None
        return error


def _disagreements(
    report: Report, truth: _Arrays | Exception, feeds: Mapping[str, Any], sizes: Mapping[str, int]
) -> Iterator[str]:
    accepts = report.ok and report.contract.accepts({n: x.shape for n, x in feeds.items()})
    if isinstance(truth, Exception):
        if accepts:
            yield f"the rule accepts these inputs, but the run fails with {truth!r}"
        elif isinstance(truth, TypeError | KeyError) and not _explains(report, truth):
            yield (
                f"the run fails with {truth!r}, which looks like a bug in the reference; "
                "to refuse a shape or an attribute, raise ValueError"
            )
    elif not accepts:
        reasons = [finding.message for finding in report.findings if not report.ok]
        reasons = reasons or [
            f"{', '.join(n.dims)} {n.statement}" for n in report.contract.lines if n.dims
        ]
        yield f"the run gives {counted(len(truth), 'output')}, but the rule refuses: {reasons[0]}"
    else:
        for slot, actual in enumerate(truth):
            shape = report.graph.shape(f"y{slot}")
            if shape.dtype is not _dtype(actual) or not _fits(shape, actual.shape, sizes):
                found = f"{_dtype(actual)} {TensorShape(actual.shape)}"
                yield f"output {slot} is {found}, but the rule gives {shape.dtype} {shape}"


def _explains(report: Report, error: TypeError | KeyError) -> bool:
    """Return whether the rule refuses something that can make a sound reference raise `error`."""
    codes = {finding.code for finding in report.findings}
    is_unknown_mode = isinstance(error, KeyError) and INVALID_ATTRIBUTE.name in codes
    return is_unknown_mode or DTYPE_MISMATCH.name in codes


def _fits(shape: TensorShape, actual: Sequence[int], sizes: Mapping[str, int]) -> bool:
    """Return whether a shape is right at these sizes. A dim left to the data has bounds."""
    if not shape.has_rank or shape.rank != len(actual):
        return False
    for dim, size in zip(shape, actual):
        low, high = bounds(evaluate(dim, sizes))
        limit = evaluate(getattr(dim, "at_most", None) or size, sizes)
        if not low <= size <= min(high, bounds(limit)[1]):
            return False
    return True
