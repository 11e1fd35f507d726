"""`verify --runtime`. A backend is OpenVINO, or one of onnxruntime's execution providers."""

OPENVINO = "OpenVINO"
"""It stands where the name of a provider would."""
