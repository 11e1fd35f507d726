"""Findings about the data of constants."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import onnx

from shapeir.files import ModelFile
from shapeir.files.sparse import sparse_fault
from shapeir.findings import Finding, Severity
from shapeir.findings.structure import EXTERNAL_DATA, TENSOR_DATA
from shapeir.graph.nodes import Node
from shapeir.wording import counted


def data_finding(
    file: ModelFile, tensor: onnx.TensorProto | onnx.SparseTensorProto, node: Node
) -> Finding | None:
    """Return what is wrong with the data of a constant, if anything is."""
    if isinstance(tensor, onnx.TensorProto):
        fault = file.data_fault(tensor, prod(tensor.dims[:]), tensor.data_type)
    else:
        fault = sparse_fault(file, tensor)
    if fault is None:
        return None
    subject = node.op_type if node.is_operator else f"initializer '{node.outputs[0]}'"
    return (EXTERNAL_DATA if fault.external else TENSOR_DATA).at(
        node.key,
        f"{subject} {fault.message}",
        help=fault.remedy,
        severity=None if fault.fatal else Severity.WARNING,
    )


def one_for_each_file(findings: Sequence[Finding]) -> list[Finding]:
    """Merge the findings of all the tensors in one bad data file, whose help names that file."""
    groups: dict[int | str, list[Finding]] = {}
    for position, finding in enumerate(findings):
        remedy = finding.help if finding.code == EXTERNAL_DATA.name else None
        groups.setdefault(remedy or position, []).append(finding)
    return [_merged(group) if group[1:] else group[0] for group in groups.values()]


def _merged(group: Sequence[Finding]) -> Finding:
    first = next((finding for finding in group if finding.severity is Severity.ERROR), group[0])
    message = f"{first.message}; this affects {counted(len(group), 'tensor')} in all"
    return replace(first, message=message, stands_for=tuple(group))
