"""Chooses the embedding model from the settings, and loads it once in each process."""

import logging
import os
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Protocol

from flow_memory.errors import ForDeveloper, InvalidInput
from flow_memory.settings import Settings

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_SEMANTIC_PACKAGES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")

_logger = logging.getLogger("flow_memory")
_lock = threading.Lock()


class Embedder(Protocol):
    """An embedding model. Several threads may use it at once."""

    name: str
    """Identifies the model. Two vectors can be compared only if their embedders have the same name."""

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        """Return a unit vector of little-endian half floats for each text, or zeros if the model cannot read it."""


_loaded: dict[str, Embedder | None] = {}


def load_embedder(settings: Settings) -> Embedder | None:
    """Return the configured model, or None if search is by keywords alone. The first call may download the model."""
    choice = (settings.embeddings or "").strip()
    if choice.lower() == "off":
        return None
    if choice not in _loaded:
        with _lock:
            if choice not in _loaded:
                _loaded[choice] = _load(choice) if choice else _load_default()
    return _loaded[choice]


def _load_default() -> Embedder | None:
    if not all(map(find_spec, _SEMANTIC_PACKAGES)):
        return None
    try:
        return _load(DEFAULT_MODEL)
    except InvalidInput as error:
        _logger.warning("This process searches by keywords alone. %s", error)
        return None


def _load(choice: str) -> Embedder:
    # Unless this is set before its import, onnxruntime reports its use to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        from flow_memory.search.model_files import model_files
        from flow_memory.search.onnx_model import OnnxEmbedder
    except ImportError as error:
        raise InvalidInput(
            f"The embedding model {choice!r} needs the extra `semantic`.",
            ForDeveloper("Run `pip install 'prefect-flow-memory[semantic]'`, or set FLOW_MEMORY_EMBEDDINGS=off."),
        ) from error
    try:
        return OnnxEmbedder(model_files(choice, has_no_pooling_file=choice == DEFAULT_MODEL))
    except Exception as error:  # the errors of onnxruntime and of the hub have no narrower base class
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InvalidInput(
            f"The embedding model {choice!r} cannot be loaded: {cause}.",
            ForDeveloper(
                "Set FLOW_MEMORY_EMBEDDINGS to a Hugging Face model or a folder that has tokenizer.json and "
                "onnx/model.onnx, or to off."
            ),
        ) from error
