"""Writes a table of the WebGPU target, on Chromium's software adapter. It needs no GPU.

`native` needs `pip install onnxruntime-ep-webgpu`. `js` needs `npm install onnxruntime-web
playwright-core` in the current folder. Sessions are opened and never run, so the providers place
float16 nodes although this adapter cannot compute them.
"""

import argparse
import ctypes
import json
import os
import re
import shutil
import subprocess
from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from probing.child import Verdict
from probing.providers import placed

from shapeir_passes.targets.tables import table_key

MODULES = Path("node_modules")
CHROMIUM_LIBRARIES = Path(os.environ.get("CHROMIUM_LIBRARIES", "/usr/lib/chromium"))
OPEN_ENDED = 2**31 - 1
_NO_KERNEL = re.compile(r"Provider type for \w+ node|not find an implementation|to find kernel")

Kernel = tuple[str, str, int, int | None]  # its domain, operator, first and last version


def native(model: bytes) -> Verdict:
    verdict = placed(model, "onnxruntime_ep_webgpu", {})
    return _failure(verdict.reason) if verdict.taken is None else verdict


def javascript(model: bytes) -> Verdict:
    page = _page()
    assert page.stdin
    assert page.stdout
    print(b64encode(model).decode(), file=page.stdin, flush=True)
    answer = json.loads(page.stdout.readline())
    # A type that JavaScript has no array for is refused only as an input or output of the model.
    if answer["error"] and "unsupported data type" not in answer["error"]:
        return _failure(answer["error"])
    providers = set(re.findall(r"placed on \[(\w+)\]", answer["log"]))
    return Verdict(providers == {"JsExecutionProvider"} if providers else None)


def _failure(error: str) -> Verdict:
    """Return what a session that does not open shows of where its node went."""
    if "requires f16" in error:  # the provider took it, and began to prepare its weights
        return Verdict(True, error)
    return Verdict(False if _NO_KERNEL.search(error) else None, error)


@cache
def _page() -> "subprocess.Popen[str]":
    """Start the browser, which ends when this process does."""
    script = Path(__file__).with_name("webgpu_page.mjs")
    command = ["node", str(script), str(MODULES), shutil.which("chromium") or "chromium"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def use_software_adapter() -> None:
    """Set what the native provider needs, for the processes that are started from here on."""
    os.environ["VK_ICD_FILENAMES"] = str(CHROMIUM_LIBRARIES / "vk_swiftshader_icd.json")
    os.environ["LD_LIBRARY_PATH"] = str(CHROMIUM_LIBRARIES)
    os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"


def native_kernels() -> Iterator[Kernel]:
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin
    from onnxruntime.capi import _pybind_state as registry

    ctypes.CDLL(str(CHROMIUM_LIBRARIES / "libvulkan.so.1"))  # this process has the old search path
    onnxruntime.register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
    for kernel in registry.get_registered_ep_kernel_defs(plugin.get_ep_name()):
        first, last = kernel.version_range
        yield kernel.domain, kernel.op_name, first, None if last == OPEN_ENDED else last


def javascript_kernels() -> Iterator[Kernel]:
    """Yield the kernels in the list that the package ships, with rows like `ai.onnx(6-12,13+)`."""
    document = (MODULES / "onnxruntime-web/docs/webgpu-operators.md").read_text("utf-8")
    for op_type, cell in re.findall(r"^\| (\w+) \| ([^|]+) \|", document, re.MULTILINE):
        for domain, spans in re.findall(r"([\w.]+)\((.+?)\)", cell):
            for first, last, is_open in re.findall(r"(\d+)(?:-(\d+))?(\+?)", spans):
                end = None if is_open else int(last or first)
                yield "" if domain == "ai.onnx" else domain, op_type, int(first), end


def write_kernels(path: Path, kernels: Iterable[Kernel], runtime_version: str) -> None:
    """Add the versions of every kernel, which answer for what has no probe, such as If."""
    from probing.refresh import write

    operators: dict[str, list[Any]] = {}
    for domain, op_type, first, last in sorted(set(kernels), key=lambda kernel: kernel[:3]):
        if not domain.startswith("com.ms.internal"):
            operators.setdefault(table_key(domain, op_type), []).append([first, last])
    release = ".".join(runtime_version.split(".")[:2])
    listing = {"release": release, "is_complete": True, "operators": operators}
    write(path, json.loads(path.read_text("utf-8")) | listing)


def main() -> None:
    from probing.refresh import DATA, refresh

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("provider", choices=("native", "js"))
    parser.add_argument("--file", type=Path)
    options, others = parser.parse_known_args()
    name = f"webgpu-{options.provider}"
    path = options.file or DATA / f"{name}.json"
    if options.provider == "native":
        use_software_adapter()
        release = version("onnxruntime")
        title = f"onnxruntime-ep-webgpu {version('onnxruntime-ep-webgpu')} on onnxruntime {release}"
        runtime, kernels = native, [*native_kernels()]
    else:
        package = json.loads((MODULES / "onnxruntime-web/package.json").read_text("utf-8"))
        release = package["version"]
        title = f"onnxruntime-web {release} in Chromium"
        runtime, kernels = javascript, [*javascript_kernels()]
    source = f"probes of {title}, and its list of kernels"
    refresh(name, source, runtime, arguments=[*others, "--file", str(path)])
    write_kernels(path, kernels, release)


if __name__ == "__main__":
    main()
