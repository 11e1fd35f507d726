"""The versions that a target offers before its data is read."""

TENSORRT_VERSIONS = ("8.6", "10.1", "11.1")
