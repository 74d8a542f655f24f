"""Finds an embedding model's files, in a folder or on the Hugging Face hub. Needs the extra `semantic`."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from flow_memory.search.embeddings import DEFAULT_MODEL

_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
# Full precision comes first: a quantised model's vector for a text varies with the other texts in its batch.
_WEIGHTS = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
_POOLINGS = {"cls": 0, "cls_token": 0, "lasttoken": -1, "mean": None, "mean_tokens": None}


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
    weights = next((each for each in _WEIGHTS[:2] if (folder / each).is_file()), None)
    if weights is None or _lacks_data(folder / weights):
        return None
    # The cache also notes the files that the hub does not have. The default model is known to have no such file.
    knows_pooling = repository == DEFAULT_MODEL or try_to_load_from_cache(repository, _POOLING, revision=folder.name)
    return folder if knows_pooling else None


def _lacks_data(weights: Path) -> bool:
    """A graph whose weights are in a file of their own is small, and names that file."""
    data = weights.with_name(f"{weights.name}_data")
    return not data.is_file() and weights.stat().st_size < 32 << 20 and data.name.encode() in weights.read_bytes()


def _downloaded(repository: str) -> Path:
    folder = Path(hf_hub_download(repository, _TOKENIZER)).parent

    def fetched(name: str) -> bool:
        try:
            return bool(hf_hub_download(repository, name, revision=folder.name))
        except LocalEntryNotFoundError as error:
            # A mirror's 404 ends here too. Otherwise the hub was not reached, and the file may well exist.
            if getattr(getattr(error.__cause__, "response", None), "status_code", None) != 404:
                raise
            return False
        except EntryNotFoundError:
            return False

    fetched(_POOLING)
    if (weights := next(filter(fetched, _WEIGHTS[:2]), None)) and _lacks_data(folder / weights):
        fetched(f"{weights}_data")
    return folder


def _pooled_token(path: Path) -> int | None:
    """Sentence Transformers names the mode, or in earlier releases has a flag for each."""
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
