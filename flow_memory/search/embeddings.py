"""Chooses the embedding model from the settings, and loads it once in each process."""

import logging
import os
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Protocol

from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_EXTRA = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")

_logger = logging.getLogger("flow_memory")
_lock = threading.Lock()


class Embedder(Protocol):
    """Thread-safe."""

    name: str
    """Equal for two embedders only if their vectors can be compared."""

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        """For each text a unit vector of little-endian half floats, or zeros if the model cannot read it."""


_loaded: dict[str, Embedder | None] = {}


def load_embedder(settings: Settings) -> Embedder | None:
    """None means ranking by keywords alone. The first call may download the model."""
    choice = (settings.embeddings or "").strip()
    if choice.lower() == "off":
        return None
    if choice not in _loaded:
        with _lock:
            if choice not in _loaded:
                _loaded[choice] = _chosen(choice) if choice else _default()
    return _loaded[choice]


def _default() -> Embedder | None:
    if not all(map(find_spec, _EXTRA)):
        return None
    try:
        return _chosen(DEFAULT_MODEL)
    except InvalidInput as error:
        _logger.warning("This process searches by keywords alone. %s", error)
        return None


def _chosen(choice: str) -> Embedder:
    # Unless this is set before its import, onnxruntime reports its use to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        from flow_memory.search.onnx_model import OnnxEmbedder
    except ImportError as error:
        raise InvalidInput(
            f"The embedding model {choice!r} needs the extra `semantic`. "
            "Run `pip install 'prefect-flow-memory[semantic]'`, or set FLOW_MEMORY_EMBEDDINGS=off."
        ) from error
    try:
        return OnnxEmbedder(choice)
    except Exception as error:  # onnxruntime's and the hub's errors share no narrower base
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InvalidInput(
            f"The embedding model {choice!r} cannot be loaded: {cause}. Set FLOW_MEMORY_EMBEDDINGS to a Hugging Face "
            "model or a folder that has tokenizer.json and onnx/model.onnx, or to off."
        ) from error
