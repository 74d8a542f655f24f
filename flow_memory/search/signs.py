"""Approximate nearest neighbours by binary quantisation: one sign bit for each dimension. Needs numpy."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from flow_memory.search.vectors import Floats, matrix_of

Ids = NDArray[np.int64]
Page = tuple[Sequence[int], Sequence[bytes]]  # ids, and their vectors


@dataclass(frozen=True)
class Signs:
    """The signs of vectors, measured from their mean. Measured from the origin, most signs would be the same."""

    centre: Floats
    centred_on: int
    """The number of vectors from which the centre was computed."""
    added: int
    ids: Ids
    bits: NDArray[np.uint64]
    """The packed signs, with a column for each id."""

    @classmethod
    def about_mean(cls, pages: Iterable[Page], dimensions: int) -> Self:
        """Return an empty index whose centre is the mean of these vectors."""
        total, count = np.zeros(dimensions), 0
        for ids, vectors in pages:
            total += matrix_of(vectors).sum(axis=0)
            count += len(ids)
        centre = (total / (count or 1)).astype(np.float32)
        return cls(centre, count, 0, np.empty(0, np.int64), _packed(np.empty((0, dimensions), bool)))

    def has_drifted(self) -> bool:
        """Return whether most of the vectors were added after the centre was computed."""
        return self.added > 2 * self.centred_on

    def updated(self, pages: Iterable[Page]) -> Self:
        new = [(np.array(ids, np.int64), _packed(matrix_of(vectors) > self.centre)) for ids, vectors in pages]
        if not new:
            return self
        ids = np.concatenate([each for each, _ in new])
        kept = self._where(np.isin(self.ids, ids, invert=True))
        bits = np.concatenate([kept.bits, *(each for _, each in new)], axis=1)
        return replace(self, added=self.added + len(ids), ids=np.concatenate([kept.ids, ids]), bits=bits)

    def among(self, ids: Ids) -> Self:
        return self._where(np.isin(self.ids, ids))

    def nearest(self, vector: bytes, count: int) -> list[int]:
        """Return, unsorted, the ids of the `count` vectors with the least weighted Hamming distance from this one."""
        if len(self.ids) <= count:
            return list(self.ids.tolist())
        # A dimension has weight 0, 1 or 2, by how far the query lies from the centre in it.
        offset = matrix_of([vector])[0] - self.centre
        size = np.abs(offset)
        wanted, *masks = _packed(np.stack([offset > 0, *(size > cut for cut in np.quantile(size, [0.2, 0.65]))])).T
        distances = np.zeros(len(self.ids), np.uint16)
        for word, row in enumerate(self.bits):
            different = row ^ wanted[word]
            distances += np.bitwise_count(different & masks[0][word]) + np.bitwise_count(different & masks[1][word])
        return list(self.ids[np.argpartition(distances, count)[:count]].tolist())

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        for part in (self.centre, np.array([self.centred_on, self.added]), self.ids, self.bits):
            np.save(file, part)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        file = io.BytesIO(data)
        centre, (centred_on, added), ids, bits = (np.load(file, allow_pickle=False) for _ in range(4))
        return cls(centre, int(centred_on), int(added), ids, bits)

    def _where(self, chosen: NDArray[np.bool_]) -> Self:
        return self if chosen.all() else replace(self, ids=self.ids[chosen], bits=self.bits.compress(chosen, axis=1))


def _packed(sides: NDArray[np.bool_]) -> NDArray[np.uint64]:
    padded = np.pad(sides, ((0, 0), (0, -sides.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1).view("<u8").T)
