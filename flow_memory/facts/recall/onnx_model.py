"""Runs a sentence embedding model in ONNX form. Needs the extra `semantic`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

from flow_memory.facts.recall.embeddings import Embedder
from flow_memory.facts.recall.vectors import encoded


class OnnxEmbedder(Embedder):
    def __init__(self, source: str) -> None:
        weights, vocabulary = (
            str(Path(source, file)) if Path(source).is_dir() else hf_hub_download(source, file)
            for file in ("onnx/model.onnx", "tokenizer.json")
        )
        self.name = source
        tokenizer = Tokenizer.from_file(vocabulary)
        tokenizer.padding, tokenizer.truncation = None, Truncation(256)
        self._tokenizer = tokenizer.compile()
        self._session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        vectors = []
        for text in texts:
            ids = np.array([self._tokenizer.encode(text).ids], np.int64)
            feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors.append(encoded(self._session.run(None, feed)[0][0].mean(axis=0)))
        return vectors
