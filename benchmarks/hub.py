"""Published models from the Hugging Face hub, each at a fixed revision, and inputs for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

from benchmarks.cases import Feed, without_annotations

SKIPPED = "\nThe hub models were skipped: they could not be downloaded from the Hugging Face hub."


@dataclass(frozen=True, eq=False)
class Published:
    name: str
    repository: str
    revision: str
    file: str
    feeds: Sequence[Feed]

    def download(self) -> onnx.ModelProto:
        """Return it without annotations. Raise `OSError` if the hub cannot be reached."""
        path = hf_hub_download(self.repository, self.file, revision=self.revision)
        return without_annotations(onnx.load(path))


def _tokens(batch: int, length: int) -> np.ndarray:
    return np.arange(batch * length, dtype=np.int64).reshape(batch, length) % 40 + 20


def sentences(batch: int, length: int) -> Feed:
    ids = _tokens(batch, length)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def _piper_phonemes(batch: int, length: int) -> Feed:
    return {
        "input": _tokens(batch, length),
        "input_lengths": np.full(batch, length, np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # no noise, so that the durations repeat
    }


def _kokoro_phonemes(length: int) -> Feed:
    return {
        "input_ids": _tokens(1, length),
        "style": np.zeros((1, 256), np.float32),
        "speed": np.ones(1, np.float32),
    }


MODELS = (
    Published(
        "MiniLM",
        "Xenova/all-MiniLM-L6-v2",
        "751bff37182d3f1213fa05d7196b954e230abad9",
        "onnx/model.onnx",
        [sentences(1, 7), sentences(2, 19), sentences(5, 130)],
    ),
    Published(
        "Piper",
        "rhasspy/piper-voices",
        "787e2bde51f316fdd6727dbe37b765f37c766413",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        [_piper_phonemes(1, 3), _piper_phonemes(2, 11), _piper_phonemes(3, 20)],
    ),
    Published(
        "Kokoro",
        "onnx-community/Kokoro-82M-v1.0-ONNX",
        "1939ad2a8e416c0acfeecc08a694d14ef25f2231",
        "onnx/model.onnx",
        [_kokoro_phonemes(3), _kokoro_phonemes(8), _kokoro_phonemes(13)],
    ),
)


def download_all() -> dict[Published, onnx.ModelProto]:
    """Return every model, or none if the hub cannot be reached."""
    try:
        return {entry: entry.download() for entry in MODELS}
    except OSError:
        return {}
