"""What a file appears to be, when it is not what was expected."""

import re
from pathlib import Path

HEAD_BYTES = 4096
LFS_POINTER = "is a Git LFS pointer, not the file itself; fetch that with 'git lfs pull'"
MAX_POINTER_BYTES = 1024

_EXPORT = "export the model to ONNX first"
_UNPACK = "unpack it first"
_START = rb"(?:\xef\xbb\xbf)?\s*"
_LFS = _START + rb"version https://(?:git-lfs|hawser)"

# The first pattern that matches the start of the file wins.
_SIGNATURES = (
    (rb"\Z", "is empty; download or export it again"),
    (
        _LFS,
        "is a Git LFS pointer, not the model itself; fetch that with 'git lfs pull'",
    ),
    (
        _START + rb"(?i:<!doctype html|<html|<head|<\?xml.{0,200}<Error>)",
        "is a web page, not a model; download it again, from the link to the raw file",
    ),
    (
        rb"PK\x03\x04.{26}[^\0]*?data\.pkl|\x80[\x02-\x05].{0,9}\x8a\x0a\x6c\xfc\x9c",
        "appears to be a PyTorch checkpoint; export it with torch.onnx.export",
    ),
    (rb"PK\x03\x04", f"is a zip archive; {_UNPACK}"),
    (rb"\x1f\x8b", f"is compressed with gzip; {_UNPACK}"),
    (rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar", f"is an archive; {_UNPACK}"),
    (rb'.{4}\0{4}\{\s*"', f"appears to be a safetensors file, which has only weights; {_EXPORT}"),
    (rb".{4}TFL3", "appears to be a TensorFlow Lite model; convert it with tf2onnx"),
    (rb".{4}ORTM", "is in onnxruntime's ORT format; give the .onnx file that it was made from"),
    (rb"\x80[\x02-\x05]", f"appears to be a Python pickle; {_EXPORT}"),
    (
        rb"\n.{1,5}\n.[ -~]+\x12(?:\x0bPlaceholder|\x05Const)|\x08\x01\x12.{1,200}\x05serve",
        "appears to be a TensorFlow graph; convert it with tf2onnx",
    ),
    (rb"GGUF", f"appears to be a GGUF model; {_EXPORT}"),
    (rb"\x89HDF", f"appears to be an HDF5 file, as Keras saves; {_EXPORT}"),
    (rb"\x93NUMPY", "is a NumPy array, not a model; give the .onnx file"),
    (rb"\xff\xfe.\0|\xfe\xff\0", "is UTF-16 text; save a text model as UTF-8"),
    (
        rb"(?:\x08[\x80-\xff]*[\0-\x7f])+\x10[\x01-\x1f][\x22\x2a\x32\x3a\x42\x4a\x52\x5a]",
        "appears to be one ONNX tensor, as in test data, not a model; give the .onnx file",
    ),
)
# These say that the name is wrong, so they hold only where the name chose another format.
_FORMATS = (
    (_START + rb"(?:#[^\n]*\s+)*+<\s*ir_version", "ONNX text", ".onnxtxt"),
    (_START + rb'\{\s*"ir_?[vV]ersion"', "ONNX JSON", ".json"),
    (_START + rb"(?:#[^\n]*\s+)*+ir_version\s*:", "protobuf text", ".textproto"),
    (rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", "binary ONNX", ".onnx"),
)


def appearance(head: bytes) -> str | None:
    """Return what a file that starts with `head` is, and what to do, if it is no ONNX model."""
    return next((text for sign, text in _SIGNATURES if re.match(sign, head, re.DOTALL)), None)


def is_lfs_pointer(path: Path) -> bool:
    """Return whether a file is the stand-in that Git leaves when LFS has not fetched it."""
    try:
        is_small = path.is_file() and path.stat().st_size <= MAX_POINTER_BYTES
        return is_small and bool(re.match(_LFS, path.read_bytes()))
    except OSError:
        return False


def onnx_format(head: bytes) -> tuple[str, str] | None:
    """Return the name and the extension of the ONNX format that starts with `head`."""
    return next(((name, suffix) for sign, name, suffix in _FORMATS if re.match(sign, head)), None)
