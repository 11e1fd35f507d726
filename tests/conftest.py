import os

import onnx
from hypothesis import HealthCheck, settings

from shapeir.files.node_names import parse_with_node_names

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnx.parser.parse_model = parse_with_node_names  # so that onnx 1.17 reads the tests' models too

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=2000, **_COMMON)
settings.load_profile("long" if os.environ.get("SHAPEIR_LONG") else "quick")
