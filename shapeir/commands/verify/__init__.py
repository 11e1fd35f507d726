"""Running a model in onnxruntime, to test its shapes and its numbers."""
