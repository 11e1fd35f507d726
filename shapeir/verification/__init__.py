"""Running a model in onnxruntime, to hold every tensor against its formula."""
