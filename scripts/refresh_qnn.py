"""Writes the QNN target's table. It needs `pip install onnxruntime-qnn`, and no Qualcomm chip."""

from importlib.metadata import version

import onnx
from probing.child import Verdict
from probing.providers import placed

FAILURES = ("EP_FAIL", "com.ms.internal.nhwc")  # it claims the node, and then cannot build it


def qnn(model: bytes) -> Verdict:
    import onnxruntime_qnn

    backend = onnxruntime_qnn.get_qnn_htp_path()
    settings = {"backend_path": backend, "htp_arch": "75", "soc_model": "57"}
    verdict = placed(model, "onnxruntime_qnn", settings)
    if onnx.load_from_string(model).graph.node[0].op_type in ("QuantizeLinear", "DequantizeLinear"):
        return Verdict(None, "the provider takes no piece that is this node alone")
    if any(failure in verdict.reason for failure in FAILURES):
        return Verdict(False, verdict.reason)
    return verdict


if __name__ == "__main__":
    from probing.refresh import refresh

    releases = " on ".join(f"{name} {version(name)}" for name in ("onnxruntime-qnn", "onnxruntime"))
    # The provider picks a builder by the operator's name alone.
    refresh("qnn", f"probes of {releases}, compiled for HTP v75", qnn, types_by_version=False)
