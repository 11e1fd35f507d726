"""Holding one inference with named dims against several runs in onnxruntime."""

from fractions import Fraction
from itertools import product

import numpy as np
import onnx
from onnx import helper

import shapeir
from shapeir.dims import Symbol, evaluate
from shapeir.dims.substitution import Substitution
from shapeir.inference import Columns, Ratio, Span
from shapeir.tensor import OptionalType, SequenceType, TensorShape
from shapeir.tensor.containers import VARIES
from tests import notation, oracle


class Runs:
    """A model, inferred once. Each run must bear out every shape and every folded value."""

    def __init__(self, model, opset=21):
        self.model = notation.model(model, opset) if isinstance(model, str) else model
        self.report = shapeir.check(self.model)
        self.inference = self.report.passes.result("shape-inference")
        self.session = oracle.session(_with_every_output(self.model))
        assert "NOT_IMPLEMENTED" not in str(self.session), self.session
        assert not self.report.coverage.without_rule, self.report.findings

    def feeds(self, **given):
        """Return inputs of ones at the given dims, but for those that are given themselves."""
        found = {}
        for value in self.model.graph.input:
            tensor = value.type.tensor_type
            if value.name in given and not tensor.elem_type:
                found[value.name] = given[value.name]
                continue
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            if value.name in given:
                found[value.name] = np.array(given[value.name], dtype)
            else:
                dims = [
                    given[d.dim_param] if d.dim_param else d.dim_value for d in tensor.shape.dim
                ]
                found[value.name] = np.ones(dims, dtype)
        return found

    def agree(self, exact=True, **given):
        """Run at the given dims and values, and return whether that works.

        If `exact`, no size is left to the data, and what fails is refused.
        """
        feeds = self.feeds(**given)
        sizes, truth = self._sizes(feeds), oracle.run_session(self.session, feeds)
        shapes = {name: x.shape for name, x in feeds.items() if isinstance(x, np.ndarray)}
        accepted = self.report.ok and self.report.contract.accepts(shapes)
        if isinstance(truth, Exception):
            assert not (exact and accepted and self._admits(sizes)), (given, truth)
            return False
        assert accepted, (given, self.report.findings, self.inference.requirements)
        for name, actual in truth.items():
            _assert_type(self.report.graph.type_of(name), actual, sizes, exact, name)
            _assert_contents(self.inference.value(name).contents, actual, sizes, name)
        assert self._admits(sizes), (given, self.inference.requirements)
        return True

    def assert_annotates(self, **given):
        """The annotated copy must load, give the same results, and be its own annotated copy."""
        annotated, feeds = shapeir.infer(self.model), self.feeds(**given)
        before, after = (oracle.run(model, feeds) for model in (self.model, annotated))
        assert isinstance(after, dict), after
        np.testing.assert_equal(after, before)
        assert shapeir.infer(annotated) == annotated
        assert not [f for f in shapeir.check(annotated).findings if f.code.startswith("declared")]

    def _sizes(self, feeds):
        sizes = {}
        for name, actual in feeds.items():
            kind = self.inference.value(name).type
            if isinstance(kind, TensorShape) and kind.has_rank:
                sizes |= {d.name: n for d, n in zip(kind, actual.shape) if isinstance(d, Symbol)}
            elif isinstance(kind, SequenceType):
                sizes[kind.length.name] = len(actual)
        for name, symbols in self.inference.input_elements.items():
            sizes |= {symbol.name: int(n) for symbol, n in zip(symbols, feeds[name].flat)}
        return sizes

    def _admits(self, sizes):
        substitute = Substitution.of(sizes).condition
        return all(substitute(need.holds) is not False for need in self.inference.requirements)


def assert_agrees_at_run_time(op_type, operands, exact=True, **details):
    """Compare a node and the values that it folds, then the node with its constants as inputs."""
    ran = oracle.assert_node_agrees(op_type, operands, exact, **details)
    fed = [np.array(x.value, x.dtype) if isinstance(x, oracle.Const) else x for x in operands]
    for variant in (operands, fed) if ran else ():
        model, feeds = oracle.node_model(op_type, variant, **details)
        Runs(model).agree(exact=False, **feeds)
    return ran


def assert_exact(text, opset=21, **ranges):
    """Compare every combination of the given dims and values, and return those that run."""
    runs = Runs(text, opset)
    cases = (dict(zip(ranges, values)) for values in product(*ranges.values()))
    working = [case for case in cases if runs.agree(**case)]
    for case in working[:1] + working[-1:]:
        runs.assert_annotates(**case)
    return [tuple(case.values()) for case in working]


def _with_every_output(model):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    del copy.graph.output[:]
    names = (name for node in copy.graph.node for name in node.output if name)
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return copy


def _assert_type(kind, actual, sizes, exact, name):
    if isinstance(kind, OptionalType):
        assert kind.present in (None, actual is not None), name
        if actual is not None:
            _assert_type(kind.element, actual, sizes, exact, name)
    elif isinstance(actual, list):
        if kind.length is not None:
            _assert_number(kind.length, len(actual), sizes, exact, name)
        for index, item in enumerate(actual):
            _assert_type(kind.element, item, sizes, False, name)
            if kind.items:
                _assert_type(kind.items[index], item, sizes, exact, name)
    else:
        assert kind.dtype == helper.np_dtype_to_tensor_dtype(actual.dtype), (name, kind)
        assert kind.rank == actual.ndim if kind.has_rank else not exact, (name, kind, actual.shape)
        for dim, size in zip(kind, actual.shape) if kind.has_rank else ():
            _assert_number(dim, size, sizes, exact, (name, kind, actual.shape))


def _assert_number(dim, actual, sizes, exact, context):
    """A symbol that the data decides takes the value that it is first seen with."""
    found = evaluate(dim, sizes)
    if isinstance(found, int):
        assert (found - actual) % 2**64 == 0, (context, dim, actual, sizes)  # as int64 wraps
        return
    assert not exact, (context, dim)
    assert found.bounds[0] <= actual <= found.bounds[1], (context, dim, actual, sizes)
    if isinstance(found, Symbol) and found is not VARIES:
        limit = evaluate(actual if found.at_most is None else found.at_most, sizes)
        assert not isinstance(limit, int) or actual <= limit, (context, limit, sizes)
        sizes[found.name] = actual


def _assert_contents(contents, actual, sizes, name):
    if isinstance(contents, Columns):
        for index, span in enumerate(contents.spans):
            _assert_contents(span, actual[..., index], sizes, name)
    elif isinstance(contents, Span):
        _assert_span(contents, actual, sizes, name)
    elif isinstance(contents, tuple):  # what holds only without padding bounds no other data
        for element, number in zip(contents, actual.ravel().tolist(), strict=True):
            _assert_element(element, number, sizes, (name, element, number))


def _assert_element(element, actual, sizes, context):
    if isinstance(element, float):
        np.testing.assert_equal(element + 0.0, actual + 0.0, str(context))
    elif isinstance(element, Ratio):
        parts = [evaluate(part, sizes) for part in (element.numerator, element.denominator)]
        if all(isinstance(part, int) for part in parts):
            ratio = Fraction(*parts)
            assert (ratio // 1, -ratio // 1) == (actual // 1, -actual // 1), (context, sizes)
            assert element.rounded or ratio == actual, (context, sizes)
    elif element is not None:
        _assert_number(element, int(actual), sizes, False, context)


def _assert_span(span, actual, sizes, name):
    low, high = (evaluate(end, sizes) for end in (span.low, span.high))
    if actual.size and isinstance(low, int) and isinstance(high, int):
        context = (name, span, actual, sizes)
        assert low <= actual.min() and actual.max() <= high, context
        assert not span.attained or (low, high) == (actual.min(), actual.max()), context
        assert not span.step or (np.diff(actual.ravel()) == span.step).all(), context
