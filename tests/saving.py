"""Models in ONNX text as files, for the commands that take paths."""

from pathlib import Path

import onnx

from tests.notation import model


def saved(path, text, opset=21):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model(text, opset) if isinstance(text, str) else text, path)
    return path


def found(result):
    """Return the severity and code of each finding in a command's JSON."""
    return [f"{each['severity']} {each['code']}" for each in result.json["findings"]]
