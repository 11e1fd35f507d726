"""Rules for `ai.onnx.ml`."""
