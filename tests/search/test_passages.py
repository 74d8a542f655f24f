"""Splitting a long text."""

import random

from flow_memory.search.passages import PASSAGE_BYTES, split


def test_passages_are_bounded_slices_that_leave_nothing_out():
    chance = random.Random(1)
    for _ in range(100):
        pieces = chance.sample(["word ", "End. ", "\n", " " * 700, "冷链", "。", "x" * 900, "é", "🙂"], 3)
        text = "".join(chance.choices(pieces, k=chance.randrange(40)))
        passages, covered = list(split(text)), set()
        for start, passage in passages:
            assert text.startswith(passage, start) and 0 < len(passage.encode()) <= PASSAGE_BYTES
            covered.update(range(start, start + len(passage)))
        assert all(offset in covered or each.isspace() for offset, each in enumerate(text))


def test_passages_begin_and_end_with_a_sentence():
    passages = [passage for _, passage in split("".join(f"Parcel {number} left today. " for number in range(200)))]
    assert len(passages) > 5 and all(each.startswith("Parcel") and each.endswith("today.") for each in passages)
