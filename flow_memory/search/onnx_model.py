"""Runs a sentence embedding model in ONNX form. Needs the extra `semantic`."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
import tokenizers

from flow_memory.search.model_files import ModelFiles
from flow_memory.search.vectors import encoded

_MOST_TOKENS = 256
_BATCH_TOKENS = 512
_MOST_THREADS = 8


class OnnxEmbedder:
    def __init__(self, files: ModelFiles) -> None:
        self.name = files.name
        self._pooled_token = files.pooled_token
        self._tokenizer = _tokenizer(str(files.tokenizer))
        self._unknown = {self._tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
        self._special_tokens = len(self._tokenizer.encode("").ids)
        options = onnxruntime.SessionOptions()
        # The runtime's own threads busy-wait between calls, and do not survive a fork.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(str(files.weights), options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self.embed(["A model that cannot run fails here, as it loads."])

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        tokens = [tuple(self._tokenizer.encode(text).ids) for text in texts]
        batches = _batches(tokens)
        if len(batches) > 1:
            with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
                results = list(pool.map(self._embed_batch, batches))
        else:
            results = [self._embed_batch(batch) for batch in batches]
        vectors = {ids: vector for result in results for ids, vector in result.items()}
        return [vectors[ids] if self._can_read(ids) else bytes(len(vectors[ids])) for ids in tokens]

    def _can_read(self, ids: tuple[int, ...]) -> bool:
        """Return whether at least half of the tokens are known. Otherwise all Thai texts, say, would seem alike."""
        return 2 * sum(each in self._unknown for each in ids) <= len(ids) - self._special_tokens

    def _embed_batch(self, batch: list[tuple[int, ...]]) -> dict[tuple[int, ...], bytes]:
        ids = np.array(batch, np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        (output,) = self._session.run([self._output], {name: known[name] for name in known if name in self._inputs})
        if output.ndim == 3:
            output = output.mean(axis=1) if self._pooled_token is None else output[:, self._pooled_token]
        return dict(zip(batch, map(encoded, output.astype(np.float32)), strict=True))


def _tokenizer(path: str) -> Any:
    """Load a tokenizer that truncates and does not pad. Both APIs are needed, as transformers pins tokenizers 0.x."""
    tokenizer: Any = tokenizers.Tokenizer.from_file(path)
    if tokenizers.__version__.startswith("0."):
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MOST_TOKENS)
        return tokenizer
    tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_MOST_TOKENS)
    return tokenizer.compile()


def _batches(tokens: list[tuple[int, ...]]) -> list[list[tuple[int, ...]]]:
    """Group the distinct token sequences into batches of equal length, so that none needs padding."""
    by_length: dict[int, list[tuple[int, ...]]] = {}
    for ids in dict.fromkeys(tokens):
        by_length.setdefault(len(ids), []).append(ids)
    batches = []
    for length, group in by_length.items():
        size = _BATCH_TOKENS // max(length, 1)
        batches += [group[start : start + size] for start in range(0, len(group), size)]
    return batches
