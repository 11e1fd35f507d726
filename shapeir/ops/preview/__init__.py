"""Rules for the preview domains of ONNX."""
