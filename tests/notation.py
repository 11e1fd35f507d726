"""Models in ONNX text, and what shapeir says of them, in forms that are short to compare."""

import onnx

import shapeir
from shapeir.tensor import TensorShape, describe

DOMAINS = {"com.microsoft": 1, "local": 1}


def model(text, opset=21, **domains):
    """Parse a graph, adding the header unless it has one. `ml=3` imports `ai.onnx.ml`."""
    imports = {"": opset, **DOMAINS, **({"ai.onnx.ml": domains["ml"]} if domains else {})}
    listed = ", ".join(f'"{domain}": {version}' for domain, version in imports.items())
    header = "" if text.lstrip().startswith("<") else f"<ir_version: 10, opset_import: [{listed}]>"
    return onnx.parser.parse_model(f"{header}\n{text}")


def check(text, opset=21, **options):
    return shapeir.check(model(text, opset) if isinstance(text, str) else text, **options)


def shape(text, tensor="y", opset=21, **options):
    """Return one tensor's shape as text. The model must be checked in full, with no error."""
    report = check(text, opset, **options)
    assert report.ok, report.findings
    assert not report.coverage.without_rule, report.findings
    kind = report.graph.type_of(tensor)
    return str(kind) if isinstance(kind, TensorShape) else describe(kind)


def codes(text, opset=21, **options):
    return [finding.code for finding in check(text, opset, **options).findings]


def finding(text, opset=21, **options):
    """Return the only finding."""
    (found,) = check(text, opset, **options).findings
    return found


def contract(text, opset=21, **options):
    """Return each line of the contract, as its dims and what they must satisfy."""
    report = check(text, opset, **options)
    assert report.ok, report.findings
    return {", ".join(line.dims): line.statement for line in report.contract.lines if line.dims}
