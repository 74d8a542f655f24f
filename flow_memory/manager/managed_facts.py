"""The calls on facts that only the pages need."""

from functools import partial

from flow_memory.errors import Conflict
from flow_memory.facts import records
from flow_memory.facts.cache import cached, purge_caches
from flow_memory.facts.facts import Facts
from flow_memory.facts.items import MemoryItem, checked_category
from flow_memory.facts.layout import stamp
from flow_memory.facts.repository import Edit
from flow_memory.store.browsing import version

_MOVE_AT_ONCE = 500


def text_version(value: str | None) -> str:
    return "" if value is None else version(value.encode())


class ManagedFacts(Facts):
    def item(self, item_id: str) -> MemoryItem | None:
        """One of the agent's own facts if there is an agent, or else one of the user's."""
        with cached(self._repository, self._partitions[-1:]) as (cache,):
            return cache.items.get(item_id)

    def delete_as_seen(self, item_id: str, seen: str) -> None:
        """Erase a fact with its history, unless it no longer says what was seen."""
        partition = self._partitions[-1]

        def work(edit: Edit) -> None:
            record = edit.get(partition.items, item_id)
            if not record or text_version(record["content"]) != seen:
                raise Conflict("This fact has changed meanwhile, so it was not deleted. Look at it, then try again.")
            records.erase(edit, partition, item_id)

        self._write(work)
        purge_caches(self._repository, self._partitions)

    def set_attribute(self, name: str, value: str, seen: str) -> None:
        """Change one attribute, or with an empty value remove it, unless it is no longer the version that was seen."""
        attributes = self._checked_attributes({name: value})

        def work(edit: Edit) -> None:
            if text_version(edit.get(self._partitions[-1].identity, name)) != seen:
                raise Conflict(f"The attribute {name!r} has changed meanwhile. Look at it, then try again.")
            self._merge_identity(attributes, edit)

        self._write(work)

    def rename_category(self, old: str, new: str) -> None:
        """Move the user's facts and their history. It takes several writes, and is finished by a repeat if cut off."""
        partition, new = self._partitions[0], checked_category(new)
        if old == new:
            return
        with cached(self._repository, [partition]) as (cache,):
            ids = {item.item_id for item in cache.items.values() if item.category == old}
        for item_id, versions in self._repository.scan(partition.history):
            if any(each["category"] == old for each in versions):
                ids.add(item_id)

        def move(some: list[str], edit: Edit) -> None:
            edit.prefetch(partition.items, some)
            edit.prefetch(partition.history, some)
            for item_id in some:
                record, versions = edit.get(partition.items, item_id), edit.get(partition.history, item_id)
                if record and record["category"] == old:
                    edit.set_fact(partition, item_id, {**record, "category": new, "updated_at": stamp()})
                if versions:
                    moved = [{**each, "category": new} if each["category"] == old else each for each in versions]
                    edit.set(partition.history, item_id, moved)
            edit.set(partition.categories, new, True)
            edit.set(partition.categories, old, None)

        ordered = sorted(ids)
        for start in range(0, len(ordered) or 1, _MOVE_AT_ONCE):
            self._write(partial(move, ordered[start : start + _MOVE_AT_ONCE]))
