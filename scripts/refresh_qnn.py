"""Writes the QNN target's table. It needs `pip install onnxruntime-qnn`, and no Qualcomm chip."""

from importlib.metadata import version

from probing.child import Verdict
from probing.providers import placed

SETTINGS = {
    "htp_arch": "75",
    "soc_model": "57",
    "offload_graph_io_quantization": "0",  # or every probe of QuantizeLinear is left to the CPU
}


def qnn(model: bytes) -> Verdict:
    import onnxruntime_qnn

    backend = {"backend_path": onnxruntime_qnn.get_qnn_htp_path()}
    return placed(model, "onnxruntime_qnn", SETTINGS | backend)


if __name__ == "__main__":
    from probing.refresh import refresh

    releases = " on ".join(f"{name} {version(name)}" for name in ("onnxruntime-qnn", "onnxruntime"))
    # The provider picks a builder by the operator's name alone.
    refresh("qnn", f"probes of {releases}, compiled for HTP v75", qnn, types_by_version=False)
