"""A random graph as statements in ONNX text."""

import re
from dataclasses import dataclass

import numpy as np

DIMS = ("a", "b", "c")
END = 2**63 - 1
NAME = re.compile(r"\b[tx]\d+\b")


def ints(*numbers):
    """Return the text of a Constant."""
    return f"Constant<value=int64[{len(numbers)}] {{{','.join(map(str, numbers))}}}>()"


@dataclass
class Program:
    """Inputs with their dims, and statements that define one or more tensors `tN`."""

    opset: int
    inputs: dict
    statements: list

    @property
    def tensors(self):
        return [name for line in self.statements for name in NAME.findall(line.split("=")[0])]

    @property
    def dims(self):
        return [dim for dim in DIMS if any(dim in shape for shape in self.inputs.values())]

    @property
    def collects(self):
        """Whether some Loop collects a result of each iteration. Such results are named `zl...`."""
        return any("zl" in line for line in self.statements)

    def text(self):
        inputs = ", ".join(f"float[{','.join(map(str, s))}] {n}" for n, s in self.inputs.items())
        return as_text(self.opset, inputs, self.tensors, self.statements)

    def feeds(self, sizes):
        return {
            name: np.ones([sizes.get(dim, dim) for dim in shape], np.float32)
            for name, shape in self.inputs.items()
        }


def as_text(opset, inputs, outputs, statements):
    """Return a model. A statement `a <- b` stands for the line `b` and then the line `a`."""
    body = "".join(f"  {part}\n" for line in statements for part in line.split(" <- ")[::-1])
    head = f'<ir_version: 9, opset_import: ["" : {opset}]>'
    return f"{head}\ng ({inputs}) => ({', '.join(outputs)}) {{\n{body}}}\n"
