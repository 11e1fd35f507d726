"""Rules for the default domain, `ai.onnx`."""
