"""The versions and the hardware behind a set of figures."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

_PACKAGES = (
    "shapeir",
    "onnx",
    "onnxruntime",
    "onnx-shape-inference",
    "onnxslim",
    "polygraphy",
    "sympy",
    "protobuf",
)


def describe() -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return (
        f"- {_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}\n- {packages}"
    )


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    found = details.exists() and re.search(r"^model name\s*: (.+)", details.read_text(), re.M)
    return found[1] if found else platform.machine()
