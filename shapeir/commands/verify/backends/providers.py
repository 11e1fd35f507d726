"""onnxruntime's execution providers, built in or from plugins. This runs in the child process."""

from __future__ import annotations

import json
import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import onnxruntime as ort

_PLUGINS = ("onnxruntime_ep_", "onnxruntime_qnn")
_RECORDS_ASSIGNMENT = hasattr(ort.InferenceSession, "get_provider_graph_assignment_info")  # 1.24


def names() -> list[list[str]]:
    """Return the providers that are installed, and all that onnxruntime knows."""
    return [[*ort.get_available_providers(), *_plugins()], ort.get_all_providers()]


@cache
def _plugins() -> dict[str, Any]:
    found = (module.name for module in pkgutil.iter_modules() if module.name.startswith(_PLUGINS))
    modules = map(import_module, found)
    return {module.get_ep_name(): module for module in modules if hasattr(module, "get_ep_name")}


@cache
def _devices(provider: str) -> list[Any]:
    ort.register_execution_provider_library(provider, _plugins()[provider].get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == provider]


def open_on(provider: str, model: str | bytes, options: Any) -> Any:
    """Open a session, or raise where onnxruntime would go on with the CPU alone."""
    chosen: list[str] | None = [provider]
    if plugin := _plugins().get(provider):
        if not (devices := _devices(provider)):
            raise RuntimeError("it finds no device")
        is_qnn = hasattr(plugin, "get_qnn_htp_path")
        settings = {"backend_path": plugin.get_qnn_htp_path()} if is_qnn else {}
        options.add_provider_for_devices(devices[:1], settings)
        chosen = None
    session = ort.InferenceSession(model, options, chosen, enable_fallback=0)
    session.disable_fallback()
    if provider not in session.get_providers():
        raise RuntimeError("onnxruntime cannot load it; a driver or a library may be missing")
    return session


def watch_assignment(options: Any, path: str) -> None:
    """Prepare a session for `assignment`. It may write a file whose name starts with `path`."""
    if _RECORDS_ASSIGNMENT:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    else:
        options.enable_profiling, options.profile_file_prefix = True, path


def assignment(session: Any) -> list[tuple[str, str, str]]:
    """Return the provider, operator and name of each node, after optimisation and one run."""
    if _RECORDS_ASSIGNMENT:
        parts = session.get_provider_graph_assignment_info()
        return [(part.ep_name, n.op_type, n.name) for part in parts for n in part.get_nodes()]
    events = json.loads(Path(session.end_profiling()).read_bytes())
    kernels = {
        event["name"].removesuffix("_kernel_time"): event["args"]
        for event in events
        if "provider" in event.get("args", ())
    }
    return [
        (facts["provider"], facts["op_name"], name)
        for name, facts in kernels.items()
        if not facts["op_name"].startswith("Memcpy")
    ]
