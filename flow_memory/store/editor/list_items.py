"""Finds a list's item again after the list has moved, and never takes an equal item for it.

An item has no id, so a page carries its *mark*: the digests of the item and of its two neighbours, joined by dots. If
an equal item is near, the mark also says how many items followed it, and has a digest of the first of those. A queue
loses items at its head and gains them at its end, so what followed an item still follows it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

_FOLLOWERS = 50


def digest(json: bytes) -> str:
    return sha256(json).hexdigest()[:32]


def short_mark(items: dict[int, bytes], index: int) -> str:
    """The mark without the part for equal items. A neighbour that is not among `items` is left empty."""
    neighbours = (digest(items[at])[:8] if at in items else "" for at in (index - 1, index + 1))
    return ".".join([digest(items[index]), *neighbours])


@dataclass(frozen=True)
class Stretch:
    """Consecutive items of a list, by their indexes."""

    items: dict[int, bytes]
    length: int
    """That of the whole list."""

    def mark(self, index: int) -> str:
        mark, following = short_mark(self.items, index), self.length - index - 1
        has_equal = list(self.items.values()).count(self.items[index]) > 1
        return f"{mark}.{following}.{self._followers(index, following)}" if has_equal else mark

    def find(self, was_at: int, mark: str) -> int | None:
        """The item's present index. Of several that fit, the nearest at or before `was_at`, since queues move so."""
        wanted, *parts = mark.split(".")
        equal = [index for index, json in self.items.items() if digest(json) == wanted]
        equal.sort(key=lambda index: (index > was_at, abs(index - was_at)))
        return next((index for index in equal if self._fits(index, was_at, [*parts, "", "", "", ""])), None)

    def _fits(self, index: int, was_at: int, parts: Sequence[str]) -> bool:
        before, after, following, followers, *_ = parts
        _, before_now, after_now = short_mark(self.items, index).split(".")
        same_before, same_after = bool(before) and before == before_now, bool(after) and after == after_now
        may_have_moved_up = index <= was_at and not (before and before_now)
        if not following.isdecimal() or len(following) > 15:
            return same_before or same_after or may_have_moved_up
        is_followed = self.length - index > int(following) and followers == self._followers(index, int(following))
        return is_followed and (same_before or (same_after and may_have_moved_up))

    def _followers(self, index: int, count: int) -> str:
        return digest(b",".join(self.items.get(index + 1 + step, b"") for step in range(min(count, _FOLLOWERS))))[:8]
