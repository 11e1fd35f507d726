"""Rules for onnxruntime's own operators. Their CPU kernels are the spec."""
