"""The vectors of one index, in one matrix. Needs numpy."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Half precision halves what is stored and sent, and moves a cosine by less than 0.001.
_STORED = np.dtype("<f2")


def encoded(vector: Floats) -> bytes:
    return (vector / (np.linalg.norm(vector) or 1)).astype(_STORED).tobytes()


def decoded(vector: bytes) -> Floats:
    return np.frombuffer(vector, _STORED).astype(np.float32)


class Vectors:
    def __init__(self) -> None:
        self.ids: list[str] = []
        self.rows: dict[str, int] = {}
        self._matrix: Floats = np.empty((0, 0), np.float32)

    def put(self, item_id: str, vector: bytes) -> None:
        values = decoded(vector)
        row = self.rows.get(item_id, len(self.ids))
        if not self.ids:
            self._matrix = np.empty((8, len(values)), np.float32)
        elif row == len(self._matrix):
            self._matrix = np.concatenate([self._matrix, np.empty_like(self._matrix)])
        self._matrix[row] = values
        if row == len(self.ids):
            self.rows[item_id] = row
            self.ids.append(item_id)

    def remove(self, item_id: str) -> None:
        row = self.rows.pop(item_id, None)
        if row is None:
            return
        last = self.ids.pop()
        if last != item_id:
            self._matrix[row] = self._matrix[len(self.ids)]
            self.ids[row], self.rows[last] = last, row

    def cosines(self, vector: bytes) -> Floats:
        """In the order of `ids`."""
        if not self.ids:
            return np.empty(0, np.float32)
        return self._matrix[: len(self.ids)] @ decoded(vector)
