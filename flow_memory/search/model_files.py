"""Finds an embedding model's files, in a folder or on the Hugging Face hub. Needs the extra `semantic`."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
# Full precision comes first: a quantised model's vector for a text varies with the other texts in its batch.
_WEIGHTS = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
_POOLINGS = {"cls": 0, "cls_token": 0, "lasttoken": -1, "mean": None, "mean_tokens": None}


@dataclass(frozen=True)
class ModelFiles:
    name: str
    """The model's name and a digest of its files, so that a revised model counts as a different one."""
    weights: Path
    tokenizer: Path
    pooled_token: int | None
    """The position of the token whose vector stands for the text, or None for the mean of all tokens."""


def model_files(source: str, *, has_no_pooling_file: bool = False) -> ModelFiles:
    """Find the model's files, and download those that the cache lacks. `source` is a folder or a name on the hub."""
    given = Path(source).expanduser()
    if given.is_dir():
        return _in_folder(given, str(given.resolve()))
    if given.is_absolute() or source.startswith("."):
        raise FileNotFoundError("there is no such folder")
    return _in_folder(_cached(source, has_no_pooling_file) or _downloaded(source), source)


def _cached(repository: str, has_no_pooling_file: bool) -> Path | None:
    tokenizer = try_to_load_from_cache(repository, _TOKENIZER)
    if not isinstance(tokenizer, str):
        return None
    folder = Path(tokenizer).parent
    # Ignore cached quantised weights: they would give this machine different vectors from other machines.
    weights = next((each for each in _WEIGHTS[:2] if (folder / each).is_file()), None)
    if weights is None or _lacks_external_weights(folder / weights):
        return None
    # The cache also records which files the hub lacks. If it knows nothing of the pooling file, the hub must be asked.
    knows_pooling = has_no_pooling_file or try_to_load_from_cache(repository, _POOLING, revision=folder.name)
    return folder if knows_pooling else None


def _lacks_external_weights(weights: Path) -> bool:
    """Return whether the ONNX file refers to a separate file of weights that is missing. Only small ones do that."""
    data = weights.with_name(f"{weights.name}_data")
    return not data.is_file() and weights.stat().st_size < 32 << 20 and data.name.encode() in weights.read_bytes()


def _downloaded(repository: str) -> Path:
    folder = Path(hf_hub_download(repository, _TOKENIZER)).parent

    def fetch(name: str) -> bool:
        try:
            return bool(hf_hub_download(repository, name, revision=folder.name))
        except LocalEntryNotFoundError as error:
            # A mirror's 404 also raises this. Any other cause means that the hub was not reached.
            if getattr(getattr(error.__cause__, "response", None), "status_code", None) != 404:
                raise
            return False
        except EntryNotFoundError:
            return False

    fetch(_POOLING)
    if (weights := next(filter(fetch, _WEIGHTS[:2]), None)) and _lacks_external_weights(folder / weights):
        fetch(f"{weights}_data")
    return folder


def _pooled_token(path: Path) -> int | None:
    """Read the pooling mode. Sentence Transformers stores its name or, in earlier releases, a flag for each mode."""
    pooling = json.loads(path.read_bytes()) if path.is_file() else {}
    flagged = [
        name.removeprefix("pooling_mode_") for name in pooling if name.startswith("pooling_mode_") and pooling[name]
    ]
    modes = pooling.get("pooling_mode") or flagged or "mean"
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    if mode not in _POOLINGS:
        raise ValueError(f"it pools by {mode}, and only mean, cls and lasttoken are supported")
    return _POOLINGS[mode]


def _in_folder(folder: Path, label: str) -> ModelFiles:
    weights = next((folder / each for each in _WEIGHTS if (folder / each).is_file()), None)
    if weights is None or not (folder / _TOKENIZER).is_file():
        raise FileNotFoundError(f"it has no {_TOKENIZER if weights else _WEIGHTS[0]}")
    pooled_token = _pooled_token(folder / _POOLING)
    digest = hashlib.sha256(str(pooled_token).encode())
    for path in [folder / _TOKENIZER, *sorted(weights.parent.glob(f"{weights.name}*"))]:  # with model.onnx_data
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return ModelFiles(f"{label}@{digest.hexdigest()[:12]}", weights, folder / _TOKENIZER, pooled_token)
