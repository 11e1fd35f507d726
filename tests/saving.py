"""Models in ONNX text as files, for the commands that take paths."""

import onnx

from tests.notation import model


def saved(path, text, opset=21):
    onnx.save(model(text, opset) if isinstance(text, str) else text, path)
    return path


def found(result):
    """Return the severity and code of each finding in a command's JSON."""
    return [f"{each['severity']} {each['code']}" for each in result.json["findings"]]
