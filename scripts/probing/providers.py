"""onnxruntime's CPU, and its providers that come as plugins, as runtimes to ask."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

from probing.child import Verdict

_KEPT: dict[str, Any] = {}  # while one session lives, the next does not load the backend again


def _options() -> Any:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return options


def runs_on_cpu(model: bytes) -> Verdict:
    """Run a model that has no inputs."""
    import onnxruntime

    options = _options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, {})
    except Exception as error:
        return Verdict(False, str(error))
    return Verdict(True)


@cache
def _device(package: str) -> Any:
    import onnxruntime

    plugin = import_module(package)
    onnxruntime.register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
    return next(x for x in onnxruntime.get_ep_devices() if x.ep_name == plugin.get_ep_name())


def placed(model: bytes, package: str, settings: Mapping[str, str]) -> Verdict:
    """Return whether a plugin provider takes every node. The reason lists those that it leaves."""
    import onnxruntime

    options, device = _options(), _device(package)
    options.add_provider_for_devices([device], dict(settings))
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    try:
        session = onnxruntime.InferenceSession(model, options, enable_fallback=0)
    except Exception as error:
        is_left = "NOT_IMPLEMENTED" in str(error)  # to the CPU, which has no kernel either
        return Verdict(False if is_left else None, str(error))
    parts = session.get_provider_graph_assignment_info()
    left = [x.op_type for part in parts if part.ep_name != device.ep_name for x in part.get_nodes()]
    if parts and not left:
        _KEPT.setdefault(package, session)
    return Verdict(not left if parts else None, " ".join(left))
