"""Finds an embedding model's files, in a folder or on the Hugging Face hub. Needs the extra `semantic`."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError

_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
# Full precision comes first: a quantised model's vector for a text varies with the other texts in its batch.
_WEIGHTS = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
_POOLINGS = {"pooling_mode_cls_token": 0, "pooling_mode_lasttoken": -1}


@dataclass(frozen=True)
class ModelFiles:
    name: str
    """Ends in a digest of the files, so that a model that was replaced or revised counts as another."""
    weights: Path
    tokenizer: Path
    pooled_token: int | None
    """The place of the token that stands for the text. None means the mean of all."""


def model_files(source: str) -> ModelFiles:
    given = Path(source).expanduser()
    if given.is_dir():
        return _in_folder(given, str(given.resolve()))
    if given.is_absolute() or source.startswith("."):
        raise FileNotFoundError("there is no such folder")
    return _in_folder(_cached(source) or _downloaded(source), source)


def _cached(repository: str) -> Path | None:
    tokenizer = try_to_load_from_cache(repository, _TOKENIZER)
    if not isinstance(tokenizer, str):
        return None
    folder = Path(tokenizer).parent
    # Quantised weights that another program left would make this machine's vectors differ from its neighbours'.
    return folder if any((folder / weights).is_file() for weights in _WEIGHTS[:2]) else None


def _downloaded(repository: str) -> Path:
    """The weights come last, so that a cache which has them has the rest."""
    folder = Path(hf_hub_download(repository, _TOKENIZER)).parent
    with suppress(EntryNotFoundError):
        hf_hub_download(repository, _POOLING, revision=folder.name)
    try:
        hf_hub_download(repository, _WEIGHTS[0], revision=folder.name)
    except EntryNotFoundError:
        hf_hub_download(repository, _WEIGHTS[1], revision=folder.name)
    return folder


def _in_folder(folder: Path, label: str) -> ModelFiles:
    weights = next((folder / each for each in _WEIGHTS if (folder / each).is_file()), None)
    if weights is None or not (folder / _TOKENIZER).is_file():
        raise FileNotFoundError(f"it has no {_TOKENIZER if weights else _WEIGHTS[0]}")
    pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).is_file() else {}
    pooled_token = next((place for mode, place in _POOLINGS.items() if pooling.get(mode)), None)
    digest = hashlib.sha256(str(pooled_token).encode())
    for path in [folder / _TOKENIZER, *sorted(weights.parent.glob(f"{weights.name}*"))]:  # with model.onnx_data
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return ModelFiles(f"{label}@{digest.hexdigest()[:12]}", weights, folder / _TOKENIZER, pooled_token)
