"""The calls that read and change facts, categories, history and identity."""

import logging
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from functools import partial

from flow_memory.codec import arguments
from flow_memory.errors import Conflict, InvalidInput, NotFound
from flow_memory.facts import records, searching
from flow_memory.facts.access import Caller
from flow_memory.facts.cache import cached, purge_caches
from flow_memory.facts.items import (
    DEFAULT_CATEGORY,
    Draft,
    HistoryItem,
    MemoryItem,
    Moment,
    checked_category,
    checked_content,
    checked_moment,
    length_warning,
)
from flow_memory.facts.layout import Partition, stamp, to_history_item, to_item, wording_key
from flow_memory.facts.remembering import Remembered, remember
from flow_memory.facts.repository import Edit

logger = logging.getLogger("flow_memory")

_ERASE_AT_ONCE = 500
_PROMPT_CANDIDATES = 2000


class Editor(Caller):
    def add_memory(
        self, content: str, *, category: str = DEFAULT_CATEGORY, owner: str = "user", expires_at: Moment | None = None
    ) -> MemoryItem:
        """Store a fact. If the owner has it already, give or take case, spacing and a full stop, that item is given."""
        self._permit("add_memory")
        partition, draft = self._partition(owner), self._draft(content, category, expires_at)
        return self._write(lambda edit: to_item(partition, *records.add(edit, partition, draft)))

    def get_memory(
        self,
        *,
        category: str | None = None,
        owner: str | None = None,
        query: str | None = None,
        limit: int | None = None,
    ) -> list[MemoryItem]:
        """The facts that have not expired: best first for a query, or else the newest `limit`, oldest first."""
        self._permit("get_memory")
        category = None if category is None else checked_category(category)
        limit = None if limit is None else arguments.count(limit, "limit", least=0)
        owner = None if owner is None else arguments.choice(owner, "owner", ("user", "self"))
        partitions = [partition for partition in self._partitions if owner in (None, partition.owner)]
        if not partitions or limit == 0:
            return []
        if query := _checked_query(query):
            return searching.search(self._repository, partitions, query, category, limit)
        return searching.listed(self._repository, partitions, category)[-(limit or 0) :]

    def update_memory(
        self, item_id: str, content: str, *, category: str | None = None, if_updated_at: datetime | None = None
    ) -> MemoryItem:
        """Change a fact, keeping the old text in the history. With `if_updated_at`, only if it is unchanged since."""
        self._permit("update_memory")
        item_id = self._item_id(item_id)
        content = self._draft(content, DEFAULT_CATEGORY if category is None else category, None).content
        seen = checked_moment(if_updated_at, "if_updated_at")

        def work(edit: Edit) -> MemoryItem:
            for partition in self._partitions:
                if record := edit.get(partition.items, item_id):
                    if seen and stamp(seen) != record["updated_at"]:
                        raise Conflict(f"Item {item_id} has changed meanwhile. Read it again, then repeat the edit.")
                    record = records.rewrite(edit, partition, item_id, record, content, category or record["category"])
                    return to_item(partition, item_id, record)
            raise _not_found(item_id)

        return self._write(work)

    def delete_memory(self, item_id: str) -> None:
        """Erase a fact, current or retired, with its history and its vector. It cannot be restored."""
        self._permit("delete_memory")
        item_id = self._item_id(item_id)
        erased = self._write(
            lambda edit: any(records.erase(edit, partition, item_id) for partition in self._partitions)
        )
        purge_caches(self._repository, self._partitions)
        if not erased:
            raise _not_found(item_id)

    def remember_user_fact(
        self, fact: str, overrides: bool = False, *, replaces: str | None = None, expires_at: Moment | None = None
    ) -> Remembered:
        """Store a fact about the user. `overrides` retires the one it clearly replaces; `replaces` names it."""
        self._permit("remember_user_fact")
        return self._remember(self._partition("user"), fact, overrides, replaces, expires_at)

    def remember_agent_fact(
        self, fact: str, overrides: bool = False, *, replaces: str | None = None, expires_at: Moment | None = None
    ) -> Remembered:
        """The same for a fact of the agent's own."""
        self._permit("remember_agent_fact")
        return self._remember(self._partition("self"), fact, overrides, replaces, expires_at)

    def update_identity(self, attributes: Mapping[str, str]) -> dict[str, str]:
        """Merge attributes into the agent's identity, and give the whole. An empty string removes one."""
        self._permit("update_identity")
        self._require_agent("An identity")
        self._write(partial(self._merge_identity, self._checked_attributes(attributes)))
        return self.identity()

    def identity(self) -> dict[str, str]:
        return dict(self._repository.scan(self._partitions[-1].identity)) if self.agent_id else {}

    def prompt_block(self, query: str | None = None, *, max_tokens: int = 1000) -> str:
        """The identity and the most relevant facts, then the newest, as text for a system prompt."""
        self._permit("get_memory")
        max_tokens = arguments.count(max_tokens, "max_tokens", least=0)
        query = _checked_query(query)
        best = searching.search(self._repository, self._partitions, query, None, _PROMPT_CANDIDATES) if query else []
        newest = searching.listed(self._repository, self._partitions)[: -_PROMPT_CANDIDATES - 1 : -1]
        return searching.prompt_text(self.identity(), dict.fromkeys(best + newest), max_tokens)

    def categories(self) -> dict[str, int]:
        """Each category's name, sorted, with the number of facts in it."""
        counts = Counter(item.category for item in searching.listed(self._repository, self._partitions))
        names = {name for partition in self._partitions for name, _ in self._repository.scan(partition.categories)}
        return {name: counts[name] for name in sorted(names | counts.keys())}

    def create_category(self, name: str) -> None:
        """Make a category that has no facts yet. It is no error if it exists."""
        name = checked_category(name)
        self._write(lambda edit: edit.set(self._partitions[0].categories, name, True))

    def delete_category(self, name: str) -> int:
        """Erase a category with its facts and their history, and give the number of facts."""
        name = checked_category(name)
        if name not in self.categories():
            raise NotFound(f"There is no category {name!r}. List them with categories().")
        erased = sum(self._empty_category(partition, name) for partition in self._partitions)
        purge_caches(self._repository, self._partitions)
        return erased

    def history(self) -> list[HistoryItem]:
        """Retired facts and the earlier texts of edited ones, the latest first."""
        found = [
            to_history_item(partition, item_id, version)
            for partition in self._partitions
            for item_id, versions in self._repository.scan(partition.history)
            for version in versions
        ]
        return sorted(found, key=lambda item: item.retired_at, reverse=True)

    def restore(self, item_id: str, *, retired_at: datetime | None = None) -> MemoryItem:
        """Bring back an item's latest version in the history, or the one retired at that time."""
        item_id, wanted = self._item_id(item_id), checked_moment(retired_at, "retired_at")

        def work(edit: Edit) -> MemoryItem:
            for partition in self._partitions:
                versions = edit.get(partition.history, item_id) or []
                places = [at for at, each in enumerate(versions) if not wanted or each["retired_at"] == stamp(wanted)]
                if places:
                    return to_item(partition, item_id, records.restore(edit, partition, item_id, versions, places[-1]))
            raise NotFound(f"The history has no such version of item {item_id!r}. Look it up with history().")

        return self._write(work)

    def _item_id(self, item_id: str) -> str:
        return arguments.name(self._settings, item_id, "item_id")

    def _draft(self, content: str, category: str, expires_at: Moment | None) -> Draft:
        content = checked_content(self._settings, content)
        draft = Draft(content, checked_category(category), expires_at=checked_moment(expires_at, "expires_at"))
        if warning := length_warning(content):
            logger.warning(warning)
        return draft

    def _remember(
        self, partition: Partition, fact: str, overrides: bool, replaces: str | None, expires_at: Moment | None
    ) -> Remembered:
        draft = self._draft(fact, DEFAULT_CATEGORY, expires_at)
        overrides, replaces = arguments.flag(overrides, "overrides"), self._item_id(replaces) if replaces else None
        return self._write(partial(remember, self._repository, partition, draft, overrides, replaces))

    def _checked_attributes(self, attributes: Mapping[str, str]) -> dict[str, str | None]:
        if not isinstance(attributes, Mapping) or not all(isinstance(value, str) for value in attributes.values()):
            raise InvalidInput("An identity's attributes are a dict of texts, such as {'tone': 'brief'}.")
        settings = self._settings
        return {
            arguments.name(settings, name, "An attribute's name"): checked_content(settings, value)
            if value.strip()
            else None
            for name, value in attributes.items()
        }

    def _merge_identity(self, attributes: Mapping[str, str | None], edit: Edit) -> None:
        for name, value in attributes.items():
            edit.set(self._partitions[-1].identity, name, value)

    def _empty_category(self, partition: Partition, name: str) -> int:
        with cached(self._repository, [partition]) as (cache,):
            ids = [item.item_id for item in cache.items.values() if item.category == name]
        ids += [
            item_id
            for item_id, versions in self._repository.scan(partition.history)
            if versions[-1]["category"] == name
        ]

        def work(some: list[str], edit: Edit) -> int:
            edit.prefetch(partition.items, some)
            edit.prefetch(partition.history, some)
            found = {item_id: edit.get(partition.items, item_id) for item_id in some}
            edit.prefetch(partition.wordings, (wording_key(record["content"]) for record in found.values() if record))
            erased = 0
            for item_id, record in found.items():
                if not record or record["category"] == name:  # it may have moved since
                    erased += records.erase(edit, partition, item_id) and bool(record)
            edit.set(partition.categories, name, None)
            return erased

        starts = range(0, len(ids) or 1, _ERASE_AT_ONCE)
        return sum(self._write(partial(work, ids[start : start + _ERASE_AT_ONCE])) for start in starts)


def _checked_query(query: object) -> str:
    if query is not None and not isinstance(query, str):
        raise InvalidInput(f"query is a {type(query).__name__}. Pass text.")
    return arguments.utf8(query or "", "query").decode().strip()


def _not_found(item_id: str) -> NotFound:
    return NotFound(f"There is no item {item_id!r} among the facts that you can see. Look its id up with get_memory.")
