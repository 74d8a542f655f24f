"""Encodes vectors for storage, and keeps those of one index in a matrix. Needs numpy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Half precision halves the stored size, and changes a cosine by less than 0.001.
_STORED = np.dtype("<f2")
_RIDGE = 3.0


def encoded(vector: Floats) -> bytes:
    return (vector / (np.linalg.norm(vector) or 1)).astype(_STORED).tobytes()


def decoded(vector: bytes) -> Floats:
    return np.frombuffer(vector, _STORED).astype(np.float32)


def matrix_of(vectors: Sequence[bytes]) -> Floats:
    """Decode one or more vectors into a matrix that has a row for each."""
    return decoded(b"".join(vectors)).reshape(len(vectors), -1)


def product(matrix: NDArray[np.floating[Any]], vector: Floats) -> Floats:
    """Multiply without `@`, whose BLAS threads cost more than they save on a busy machine."""
    return np.asarray(np.einsum("ij,j->i", matrix, vector), np.float32)


class Vectors:
    def __init__(self) -> None:
        self.ids: list[str] = []
        self.rows: dict[str, int] = {}
        self._matrix: Floats = np.empty((0, 0), np.float32)
        self._gram: NDArray[np.float64] | None = None

    @property
    def matrix(self) -> Floats:
        """The vectors, with a row for each of `ids`."""
        return self._matrix[: len(self.ids)]

    def size(self) -> int:
        """Return the memory that the arrays use, in bytes."""
        return self._matrix.nbytes + (0 if self._gram is None else self._gram.nbytes)

    def put(self, item_id: str, vector: bytes) -> None:
        self.remove(item_id)
        values, row = decoded(vector), len(self.ids)
        if not row:
            self._matrix, self._gram = np.empty((8, len(values)), np.float32), None
        elif row == len(self._matrix):
            self._matrix = np.concatenate([self._matrix, np.empty_like(self._matrix)])
        self._matrix[row] = values
        self.rows[item_id] = row
        self.ids.append(item_id)
        if self._gram is not None:
            self._gram += np.outer(values, values)

    def remove(self, item_id: str) -> None:
        row = self.rows.pop(item_id, None)
        if row is None:
            return
        if self._gram is not None:
            self._gram -= np.outer(self._matrix[row], self._matrix[row])
        last = self.ids.pop()
        if last != item_id:
            self._matrix[row] = self._matrix[len(self.ids)]
            self.ids[row], self.rows[last] = last, row

    def cosines(self, vector: bytes, ids: Sequence[str]) -> list[float]:
        """Return the cosine of each of a few items with the vector, after discounting what they all have in common."""
        rows = np.vstack([self._matrix[[self.rows[item_id] for item_id in ids]], decoded(vector)])
        plain = np.einsum("ik,jk->ij", rows, rows).astype(np.float64)
        distinct = np.linalg.solve(plain + _RIDGE * np.eye(len(rows)), plain)
        lengths = np.sqrt(np.maximum(distinct.diagonal(), 1e-9))
        return [float(each) for each in distinct[-1, :-1] / lengths[:-1] / lengths[-1]]

    def gram_times(self, vector: Floats) -> Floats:
        """Return MᵀM times the vector, where M is `matrix`. MᵀM is cached once it is smaller than M."""
        if len(self.ids) <= len(vector):
            return product(self.matrix.T, product(self.matrix, vector))
        if self._gram is None:
            self._gram = (self.matrix.T @ self.matrix).astype(np.float64)
        return product(self._gram, vector)
