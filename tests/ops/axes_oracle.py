"""Holding the declared axes and traits of one node against runs in onnxruntime."""

from collections import Counter

import numpy as np
import onnx
from onnx import helper, numpy_helper

import shapeir
from shapeir.dims import evaluate
from shapeir.inference import Trait, Use, Whole
from tests import oracle


def assert_node_axes_hold(op_type, operands, **details):
    """Check a node that is given as for `oracle.node_model`. It must run and have a map."""
    checks = assert_axes_hold(*oracle.node_model(op_type, operands, **details))
    assert checks is not None, f"{op_type} does not run, or has no axis map"
    return checks


def assert_axes_hold_in_each(cases, may_skip=False):
    """Check every case that onnxruntime runs, which must be some of each operator.

    With `may_skip`, some need not be checked. Returns how many checks of each kind were made.
    """
    assert cases, "there is no case to check"
    checks = {case.op_type: Counter() for case in cases}
    for case in cases:
        model, feeds = case.model()
        found = assert_axes_hold(model, feeds)
        if not found and not may_skip:
            assert isinstance(oracle.run(model, feeds), Exception), f"{case} was not checked"
        checks[case.op_type].update(found or ())
    assert all(checks.values()), f"an operator was never checked: {checks}"
    return sum(checks.values(), Counter())


def assert_axes_hold(model, feeds, **options):
    """Check the map of a model's only node, with static dims and with named dims.

    Inputs that hold one value throughout get random values. Returns how many checks of each kind
    were made, or None if the node has no map or does not run.
    """
    checks, seen = None, []
    for variant, sizes in ((model, {}), oracle.with_named_dims(model, feeds)):
        report = shapeir.check(variant, **options)
        node = report.graph.producers[next(filter(None, model.graph.node[0].output))]
        axes = report.inference.axes(node) if report.ok else None
        if axes is None or axes in seen:
            continue
        seen.append(axes)
        trial = _Trial(model, feeds, axes, sizes)
        if trial.outputs is None:
            return None
        trial.check(report.inference.traits(node))
        checks = trial.checks + (checks or Counter())
    return checks


class _Trial:
    """One node, with an array for each input and output, by slot."""

    def __init__(self, model, feeds, axes, sizes):
        self.axes, self.sizes, self.checks = axes, sizes, Counter()
        self.random = np.random.default_rng(0)
        self.node = model.graph.node[0]
        stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        arrays = {**stored, **feeds}
        self.inputs = {slot: arrays[name] for slot, name in enumerate(self.node.input) if name}
        self.session = oracle.session(self._of_any_size(model))
        self.outputs = self._run(self.inputs)
        for slot, _ in self._described_inputs() if self.outputs else ():
            if (x := self.inputs[slot]).size > 1 and (x == x.flat[0]).all():
                inputs = self.inputs | {slot: self._other_values(x)}
                if outputs := self._run(inputs):
                    self.inputs, self.outputs = inputs, outputs

    def check(self, traits):
        for slot, term in self._described_inputs():
            assert len(term) == self.inputs[slot].ndim, f"input {slot} has the wrong rank"
        for slot, term in self._described_outputs():
            assert len(term) == self.outputs[slot].ndim, f"output {slot} has the wrong rank"
        self.checks["rank"] += 1
        if Trait.RANDOM in traits or not _are_same(self._run(self.inputs), self.outputs):
            is_mixed = all(link.use is Use.MIXED for link in self.axes.links)
            assert Trait.RANDOM in traits or is_mixed, "two runs differ"
            return
        self._check_traits(traits)
        for slot, x in self.inputs.items():
            if self.axes.input(slot) is Whole.SHAPE:
                outputs = self._run(self.inputs | {slot: self._other_values(x)}) or self.outputs
                assert _are_same(outputs, self.outputs), f"the values of input {slot} are read"
        for slot, term in self._described_inputs():
            for axis, size in enumerate(self.inputs[slot].shape):
                for index in self.random.permutation(size)[:3]:
                    self._check_reach(slot, axis, index, term[axis])
        terms = (term for _, term in self._described_outputs())
        for label in dict.fromkeys(axis.label for term in terms for axis in term):
            if label is not None:
                self._check_kept(label)

    def _check_traits(self, traits):
        if Trait.VIEW in traits:
            np.testing.assert_array_equal(self.outputs[0].ravel(), self.inputs[0].ravel())
        if Trait.COPIES in traits:
            known = {0, "", *(value for x in self.inputs.values() for value in x.ravel().tolist())}
            known |= {attribute.f for attribute in self.node.attribute}  # the padding of old Pads
            for y in self.outputs.values():
                assert set(y[y == y].tolist()) <= known, "an element is not a copy"

    def _check_reach(self, slot, axis, index, declared):
        """Change one slice of an input, and see which slices of the outputs change."""
        x = self.inputs[slot].copy()
        place = (slice(None),) * axis + (index,)
        x[place] = self._other_values(x)[place]
        outputs = self._run(self.inputs | {slot: x})
        if outputs is None or any(y.shape != self.outputs[n].shape for n, y in outputs.items()):
            return
        where = f"slice {index} on axis {axis} of input {slot}"
        links = self.axes.targets(slot, axis)
        is_read = declared.use is Use.INDEXED and not links
        if is_read and not self._may_be_picked(declared, index, x.shape[axis]):
            assert _are_same(outputs, self.outputs), f"{where} is read, but no index picks it"
            self.checks["unpicked"] += 1
        for link in links:
            if link.output in outputs:
                changed = ~_close(outputs[link.output], self.outputs[link.output])
                for reached in set(np.nonzero(changed)[link.to].tolist()):
                    assert self._may_reach(link, index, reached), f"{where} reaches {reached}"
                    self.checks[link.use] += 1

    def _may_be_picked(self, axis, index, size):
        if isinstance(self.axes.input(axis.by), Whole):  # such as the start of a Slice
            return True
        indices = self.inputs[axis.by]
        picks = indices if axis.column is None else indices[..., axis.column]
        return index in picks.ravel().astype(np.int64) % size

    def _may_reach(self, link, index, reached):
        size = self.inputs[link.input].shape[link.axis]
        if link.use is Use.SHIFTED:
            position = evaluate(link.start + link.step * reached, self.sizes)
            return not isinstance(position, int) or position == index
        if link.use is Use.REPEATED:
            return reached % size == index
        return link.use is Use.MIXED or size == 1 or reached == index

    def _check_kept(self, label):
        """Reorder the slices of a label, then leave one out. The outputs must follow."""
        sources = [*_places(self._described_inputs(), label)]
        targets = [*_places(self._described_outputs(), label)]
        targets = [(slot, axis) for slot, axis, use in targets if use is Use.KEPT]
        if not targets or any(use is not Use.KEPT for *_, use in sources):
            return
        sizes = {self.inputs[slot].shape[axis] for slot, axis, _ in sources} - {1}
        sizes |= {self.outputs[slot].shape[axis] for slot, axis in targets}
        assert len(sizes) == 1, f"the axes of {label} have the sizes {sizes}"
        if (size := sizes.pop()) < 2:
            return
        order = np.roll(np.arange(size), 1) if size < 4 else self.random.permutation(size)
        varying = [(slot, axis) for slot, axis, _ in sources if self.inputs[slot].shape[axis] > 1]
        has_sizes = any(self.axes.input(slot) is Whole.SIZES for slot in self.inputs)
        for chosen in (order, order[:-1]) if varying else (order,):
            outputs = self._run(_taken(self.inputs, varying, chosen))
            wanted = _taken(self.outputs, targets, chosen)
            for slot, _ in targets:
                fits = outputs is not None and outputs[slot].shape == wanted[slot].shape
                if not fits and has_sizes and len(chosen) < size:  # an input holds the old size
                    continue
                problem = f"output {slot} does not follow the slices {chosen} of {label}"
                assert fits and _close(outputs[slot], wanted[slot]).all(), problem
                self.checks["subset"] += 1

    def _described_inputs(self):
        terms = ((slot, self.axes.input(slot)) for slot in self.inputs)
        return [(slot, term) for slot, term in terms if not isinstance(term, Whole)]

    def _described_outputs(self):
        terms = ((slot, self.axes.output(slot)) for slot in self.outputs)
        return [(slot, term) for slot, term in terms if not isinstance(term, Whole)]

    def _other_values(self, x):
        """Return random values for `x`. Integers stay in its range, since they may be indices."""
        if x.dtype.kind == "f":
            return np.asarray(self.random.uniform(0.1, 1, x.shape), x.dtype)
        if x.dtype.kind in "iub":
            low, high = int(x.min(initial=0)), int(x.max(initial=1))
            high = max(high, 7) if x.dtype.kind != "b" and x.dtype.itemsize == 1 else high
            bounds = max(low, -1 << 62), min(high, 1 << 62) + 1
            return np.asarray(self.random.integers(*bounds, x.shape), x.dtype)
        return self.random.permutation(x.ravel()).reshape(x.shape)

    def _of_any_size(self, model):
        """Return a copy in which every operand is an input of its own, with no declared shape."""
        node = onnx.NodeProto()
        node.CopyFrom(self.node)
        inputs = []
        for slot, x in self.inputs.items():
            node.input[slot] = f"operand{slot}"
            dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
            inputs.append(helper.make_tensor_value_info(node.input[slot], dtype, None))
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        graph = helper.make_graph([node], "g", inputs, outputs)
        return helper.make_model(graph, ir_version=10, opset_imports=model.opset_import)

    def _run(self, inputs):
        found = oracle.run_session(self.session, {f"operand{n}": x for n, x in inputs.items()})
        if isinstance(found, Exception):
            return None
        outputs = {slot: found[name] for slot, name in enumerate(self.node.output) if name}
        return outputs if all(isinstance(y, np.ndarray) for y in outputs.values()) else None


def _places(terms, label):
    for slot, term in terms:
        yield from ((slot, n, axis.use) for n, axis in enumerate(term) if axis.label == label)


def _taken(arrays, places, chosen):
    arrays = dict(arrays)
    for slot, axis in places:
        arrays[slot] = arrays[slot].take(chosen, axis)
    return arrays


def _close(a, b):
    if a.dtype.kind != "f":
        return np.asarray(a == b)
    tolerance = 1e-2 if a.dtype == np.float16 else 1e-4
    return np.isclose(a, b, tolerance, tolerance, equal_nan=True)


def _are_same(first, second):
    return all(y.shape == second[n].shape and _close(y, second[n]).all() for n, y in first.items())
