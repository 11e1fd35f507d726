"""Writes a table of the WebGPU target, on Chromium's software adapter. It needs no GPU.

`native` needs `pip install onnxruntime-ep-webgpu`. `js` needs `npm install onnxruntime-web
playwright-core` in the current folder. Sessions are opened and never run, so the providers place
float16 nodes although this adapter cannot compute them.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64encode
from functools import cache
from importlib.metadata import version
from pathlib import Path

from probing.child import Verdict
from probing.providers import placed

MODULES = Path("node_modules")
CHROMIUM_LIBRARIES = Path(os.environ.get("CHROMIUM_LIBRARIES", "/usr/lib/chromium"))
_NO_KERNEL = re.compile(r"Provider type for \w+ node|not find an implementation|to find kernel")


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


if __name__ == "__main__":
    from probing.refresh import refresh

    if sys.argv[1:2] == ["native"]:
        use_software_adapter()
        packages = ("onnxruntime-ep-webgpu", "onnxruntime")
        releases = " on ".join(f"{name} {version(name)}" for name in packages)
        refresh("webgpu-native", f"probes of {releases}", native, arguments=sys.argv[2:])
    elif sys.argv[1:2] == ["js"]:
        release = json.loads((MODULES / "onnxruntime-web/package.json").read_text())["version"]
        source = f"probes of onnxruntime-web {release} in Chromium"
        refresh("webgpu-js", source, javascript, arguments=sys.argv[2:])
    else:
        raise SystemExit(f"usage: refresh_webgpu.py native|js [OPERATOR ...]\n\n{__doc__}")
