import os
import re

import onnx
import pytest
from hypothesis import HealthCheck, settings

from shapeir.files.old_parser import IS_OLD_PARSER, parse_text

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def _parse_or_skip(text):
    try:
        return parse_text(text)
    except onnx.parser.ParseError:
        if re.search(r'\w\[[^\]]*"|"[\w\s,]*=[^=]|\bundefined\[', text):
            pytest.skip("onnx 1.18: quoted names and `undefined` in text", allow_module_level=True)
        raise


if IS_OLD_PARSER:
    onnx.parser.parse_model = _parse_or_skip

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=2000, **_COMMON)
settings.load_profile("long" if os.environ.get("SHAPEIR_LONG") else "quick")
