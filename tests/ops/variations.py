"""A valid node, and the nodes that differ from it in one thing, to compare with onnxruntime.

A recipe is a function that builds a `Case` from what `pick(*options)` gives it.
"""

from dataclasses import dataclass, field, replace
from random import Random

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from onnx import helper

from tests.oracle import Const, assert_agrees, node_model

_OTHER_TYPES = {"f": np.bool_, "O": np.float32}

sparingly = settings(max_examples=settings().max_examples // 6)
"""There are many recipes, and each example runs two nodes."""


@dataclass(frozen=True)
class Case:
    """`fixed` names what must not vary: slots, attributes, or a slot and one of its changes."""

    op_type: str
    operands: list
    attributes: dict = field(default_factory=dict)
    outputs: int = 1
    fixed: tuple = ()
    exact: bool = True
    domain: str = "com.microsoft"
    opset: int = 1

    def model(self):
        details = {"outputs": self.outputs, "opset": self.opset, "domain": self.domain}
        attributes = dict(self.attributes)
        clash = attributes.pop("opset", None)  # QLinearSoftmax has an attribute of that name
        model, feeds = node_model(self.op_type, self.operands, **details, **attributes)
        if clash is not None:
            model.graph.node[0].attribute.append(helper.make_attribute("opset", clash))
        return model, feeds

    def agrees(self):
        """Assert that shapeir agrees with onnxruntime, and return whether the node ran."""
        return assert_agrees(*self.model(), exact=self.exact)

    def variations(self):
        """Return each case that differs in one thing, by what was changed."""
        found = {}
        for slot, operand in enumerate(self.operands):
            for change, new in _operands_like(operand):
                if slot not in self.fixed and (slot, change) not in self.fixed:
                    operands = [*self.operands[:slot], new, *self.operands[slot + 1 :]]
                    found[slot, change] = replace(self, operands=operands)
        for name, value in self.attributes.items():
            for change, new in _attributes_like(name, value):
                if name not in self.fixed and (name, change) not in self.fixed:
                    found[name, change] = replace(self, attributes={**self.attributes, name: new})
        return found


def _operands_like(x):
    if x is not None:
        yield "omitted", None
    if isinstance(x, np.ndarray):
        yield from _arrays_like(x)
    elif isinstance(x, Const) and isinstance(x.value, np.ndarray):
        yield from ((change, stored(new)) for change, new in _arrays_like(x.value))


def _arrays_like(x):
    yield "type", np.ones(x.shape, _OTHER_TYPES.get(x.dtype.kind, np.float32))
    yield "rank", x[None]
    if x.ndim:
        yield "flat", np.resize(x, x.shape[1:])
    for axis, size in enumerate(x.shape):
        yield f"longer {axis}", np.resize(x, (*x.shape[:axis], size + 1, *x.shape[axis + 1 :]))
        if size > 1:
            yield f"one {axis}", x.take([0], axis)


def _attributes_like(name, value):
    if value is not None:
        yield "omitted", None
    if isinstance(value, int):
        yield from (("zero", 0), ("more", value + 1), ("negative", -1))
    elif isinstance(value, list) and value and name != "pads":  # onnxruntime ignores an odd one
        yield "longer", [*value, value[-1]]


def zeros(*dims, dtype=np.int32):
    return np.zeros(dims, dtype)


def stored(x):
    """Return an array as an initializer, for operators that need its dims when they load."""
    return Const(x, x.dtype)


def int32(value):
    return Const(value, np.int32)


def check_recipe(recipe, draws):
    """Compare a valid node, and then one of its variations."""
    case = recipe(lambda *options: options[draws.draw(st.integers(0, len(options) - 1))])
    assert case.agrees()
    if variations := case.variations():
        variations[draws.draw(st.sampled_from([*variations]))].agrees()


def seeded_cases(recipe, count=8):
    """Return the same few cases in every run. The first takes the first option of every pick."""
    choose = Random(0).choice
    others = (recipe(lambda *options: choose(options)) for _ in range(count - 1))
    return [recipe(lambda *options: options[0]), *others]
