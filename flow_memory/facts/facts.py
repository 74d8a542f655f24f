"""`Facts`, the public class. File formats and tools are imported on first use, so the command line starts quickly."""

import logging
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from flow_memory.aliases import Name, Progress
from flow_memory.codec import arguments
from flow_memory.codec.times import Moment, checked_moment
from flow_memory.engine.plans import Bound
from flow_memory.errors import Conflict, ForDeveloper, InvalidInput, NotFound
from flow_memory.facts import categories, compaction, edits, file_import, identity, items, permissions, search
from flow_memory.facts.cache import cached, is_current, purge_caches
from flow_memory.facts.compaction import CompactionReport, write_and_compact
from flow_memory.facts.file_import import ImportReport
from flow_memory.facts.files.document import MAX_EXPORT_BYTES, Document, format_named, is_export, size_limit
from flow_memory.facts.items import DEFAULT_CATEGORY, Draft, HistoryItem, MemoryItem, checked_category
from flow_memory.facts.layout import AGENTS, to_history_item
from flow_memory.facts.learn import Learned, learn
from flow_memory.facts.remember import Remembered, inheritance_note, remember
from flow_memory.facts.repository import Repository, set_items_work

_PROMPT_CANDIDATES = 2000


class Facts(Bound):
    """The facts that one caller sees, from `Memory.facts`. No call reaches another user's, or another agent's own."""

    def __init__(self, memory: Bound, user_id: Name | None, agent_id: Name | None, *, by_user: bool = False) -> None:
        """Pass `by_user` when the user manages an agent's facts: the agent's permissions are then not checked."""
        if user_id is None and agent_id is None:
            raise InvalidInput("Facts belong to a user or an agent. Pass user_id=, agent_id= or both.")
        super().__init__(memory._settings, memory._backend)
        self.user_id = None if user_id is None else arguments.name(self._settings, user_id, "user_id")
        self.agent_id = None if agent_id is None else arguments.name(self._settings, agent_id, "agent_id")
        self._by_user = by_user
        self._repository = Repository(self, self.user_id, self.agent_id)

    def __repr__(self) -> str:
        return f"<Facts of user {self.user_id!r} and agent {self.agent_id!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_settings", "user_id", "agent_id", "_by_user")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._repository = Repository(self, self.user_id, self.agent_id)

    def add_memory(
        self, content: str, *, category: str = DEFAULT_CATEGORY, owner: str = "user", expires_at: Moment | None = None
    ) -> MemoryItem:
        """Store a fact, and return its item. No other fact is retired.

        `owner` is `"user"`, or `"self"` for one of the agent's own. `expires_at` is a datetime, a date, ISO 8601 text,
        or a `timedelta` from now. If the owner already has the text, ignoring case, spacing and a full stop, that item
        is returned, and keeps its category.
        """
        partition = self._repository.partition(owner)
        may_read = self._permit("add_memory", writes_note=partition.owner == "self")
        draft = items.checked_draft(self._settings, content, category, expires_at)
        item = write_and_compact(self._repository, partial(edits.add, partition, draft))
        return item if may_read else permissions.redacted(item, content, category)

    def get_memory(
        self,
        *,
        category: str | None = None,
        owner: str | None = None,
        query: str | None = None,
        limit: int | None = None,
    ) -> list[MemoryItem]:
        """Return the facts that the caller sees, without those that have expired.

        With a `query`, the best match comes first. Without one, they are the newest `limit` facts, oldest first.
        `category` and `owner` (`"user"` or `"self"`) narrow them.
        """
        self._permit("get_memory")
        category = None if category is None else checked_category(category)
        limit = None if limit is None else arguments.count(limit, "limit", least=0)
        owner = None if owner is None else arguments.choice(owner, "owner", ("user", "self"))
        partitions = [partition for partition in self._repository.partitions if owner in (None, partition.owner)]
        if not partitions or limit == 0:
            return []
        if query := arguments.query(query):
            return search.search(self._repository, partitions, query, category, limit)
        return search.listed(self._repository, partitions, category)[-(limit or 0) :]

    def get_item(self, item_id: str) -> MemoryItem | None:
        """Return the fact with this id, or None if there is none or it has been retired to the history.

        An expired fact is returned until compaction moves it.
        """
        self._permit("get_memory")
        item_id = self._item_id(item_id)
        with cached(self._repository, self._repository.partitions) as caches:
            return next((cache.items[item_id] for cache in caches if item_id in cache.items), None)

    def update_memory(
        self, item_id: str, content: str, *, category: str | None = None, if_updated_at: datetime | None = None
    ) -> MemoryItem:
        """Change a fact's text, and its `category` if given, and return the item. The old version goes to the history.

        Raise `Conflict` if another item has this text, or if `if_updated_at` is given and is no longer the item's
        `updated_at`.
        """
        item_id = self._item_id(item_id)
        may_read = self._permit("update_memory", writes_note=self._is_note(item_id))
        draft = items.checked_draft(self._settings, content, DEFAULT_CATEGORY if category is None else category)
        seen = checked_moment(if_updated_at, "if_updated_at")
        work = partial(edits.update, self._repository.partitions, item_id, draft.content, category, seen)
        item = write_and_compact(self._repository, work)
        return item if may_read else permissions.redacted(item, content, category or "")

    def delete_memory(self, item_id: str, *, if_content: str | None = None) -> None:
        """Erase a fact for good, with its history. Raise `NotFound` if there is none.

        With `if_content`, raise `Conflict` unless the fact has exactly that text.
        """
        self._permit("delete_memory")
        repository, item_id = self._repository, self._item_id(item_id)
        erased = write_and_compact(repository, partial(edits.delete, repository.partitions, item_id, if_content))
        purge_caches(repository, repository.partitions)
        if not erased:
            raise edits.not_found(item_id)

    def remember_user_fact(
        self,
        fact: str,
        overrides: bool = False,
        *,
        replaces: str | None = None,
        expires_at: Moment | None = None,
        category: str | None = None,
    ) -> Remembered:
        """Store a fact about the user, and return it with the fact that it retired, if any.

        With `overrides`, the one fact that it clearly contradicts is retired to the history. If that is unclear, none
        is, and the result has `candidates`. `replaces` gives the id of the fact to retire. Without a `category`, a new
        fact inherits that of the fact that it retires, which the result's `note` says. With one, a known fact is moved
        too.
        """
        return self._remember("user", fact, overrides, replaces, expires_at, category)

    def remember_agent_fact(
        self,
        fact: str,
        overrides: bool = False,
        *,
        replaces: str | None = None,
        expires_at: Moment | None = None,
        category: str | None = None,
    ) -> Remembered:
        """Store one of the agent's own facts. The arguments and the result are those of `remember_user_fact`."""
        return self._remember("self", fact, overrides, replaces, expires_at, category)

    def update_identity(
        self, attributes: Mapping[str, str], *, if_values: Mapping[str, str | None] | None = None
    ) -> dict[str, str]:
        """Merge attributes into the agent's identity, and return all of it. An empty string removes an attribute.

        Raise `Conflict` unless each attribute in `if_values` has that value, where None stands for a missing one.
        """
        may_read = self._permit("update_identity")
        self._repository.require_agent("An identity")
        checked = identity.checked_attributes(self._settings, attributes)
        work = partial(identity.merge, self._repository.partitions[-1], checked, if_values or {})
        write_and_compact(self._repository, work)
        return self.identity() if may_read else {name: value for name, value in checked.items() if value}

    def identity(self) -> dict[str, str]:
        """Return the agent's attributes, such as its name and tone. Without an agent, there are none."""
        return dict(self._repository.scan(self._repository.partitions[-1].identity)) if self.agent_id else {}

    def prompt_block(self, query: str | None = None, *, max_tokens: int = 1000) -> str:
        """Return what the caller knows as text for a system prompt.

        It has the agent's identity, the facts that best match `query`, and then the newest, as far as they fit in
        `max_tokens` at three characters a token. Build it again for each request.
        """
        self._permit("get_memory")
        max_tokens = arguments.count(max_tokens, "max_tokens", least=0)
        repository, query = self._repository, arguments.query(query)
        best = search.search(repository, repository.partitions, query, None, _PROMPT_CANDIDATES) if query else []
        newest = search.listed(repository, repository.partitions)[: -_PROMPT_CANDIDATES - 1 : -1]
        return search.prompt_text(self.identity(), dict.fromkeys(best + newest), max_tokens)

    def categories(self) -> dict[str, int]:
        """Return the number of facts in each category, sorted by name."""
        return categories.counts(self._repository)

    def create_category(self, name: str) -> None:
        """Make a category that has no facts yet. It is no error if it exists."""
        work = set_items_work(self._repository.partitions[0].categories, {checked_category(name): True})
        write_and_compact(self._repository, work)

    def rename_category(self, name: str, new_name: str) -> int:
        """Rename a category, and return its number of facts. Raise `Conflict` if the new name is taken.

        If it is interrupted, `merge_category` finishes it.
        """
        if checked_category(new_name) != self._existing_category(name) and new_name in self.categories():
            raise Conflict(f"There is a category {new_name!r} already. Choose another name, or call merge_category.")
        return self.merge_category(name, new_name)

    def merge_category(self, name: str, into: str) -> int:
        """Move a category's facts and history into another, created if missing, and return the number of facts."""
        name, into = self._existing_category(name), checked_category(into)
        return 0 if name == into else categories.move(self._repository, name, into)

    def delete_category(self, name: str) -> int:
        """Erase a category with its facts and their history, and return the number of facts erased."""
        return categories.erase(self._repository, self._existing_category(name))

    def history(self) -> list[HistoryItem]:
        """Return the retired and expired facts, and the earlier texts of edited ones, the latest first."""
        found = [
            to_history_item(partition, item_id, version)
            for partition in self._repository.partitions
            for item_id, versions in self._repository.scan(partition.history)
            for version in versions
        ]
        with cached(self._repository, self._repository.partitions) as caches:
            expired = [item for cache in caches for item in cache.items.values() if not is_current(item)]
        found += [
            HistoryItem(**vars(item), reason="expired", retired_at=item.expires_at, replaced_by=None)
            for item in expired
            if item.expires_at
        ]
        return sorted(found, key=lambda item: item.retired_at, reverse=True)

    def restore(self, item_id: str, *, retired_at: datetime | None = None) -> MemoryItem:
        """Bring back a version from the history, and return the item.

        It is the item's latest version, or the one whose `retired_at` in `history()` is given. A fact that had
        overridden it stays.
        """
        item_id, wanted = self._item_id(item_id), checked_moment(retired_at, "retired_at")
        return write_and_compact(self._repository, partial(edits.restore, self._repository.partitions, item_id, wanted))

    def delete_version(self, item_id: str, retired_at: datetime) -> None:
        """Erase one version of an item from the history. `retired_at` is that version's, from `history()`."""
        if (wanted := checked_moment(retired_at, "retired_at")) is None:
            raise InvalidInput("retired_at is None. Pass the retired_at of a version from history().")
        repository, item_id = self._repository, self._item_id(item_id)
        write_and_compact(repository, partial(edits.delete_version, repository.partitions, item_id, wanted))
        purge_caches(repository, repository.partitions)

    def learn(self, thread_or_messages: Any, model: Any, dry_run: bool = False) -> Learned:
        """Have a language model find facts in what the user said, store them, and return what was learnt.

        It takes a thread, an adapter's history or a list of messages, and skips the messages that it has already read.
        `model` is a pydantic-ai name or `Model`, or `"name@http://host:port/v1"`. A new fact retires one that it
        contradicts, and a fact that was deleted or replaced is not learnt again. With `dry_run`, nothing is stored.
        """
        may_read, dry_run = self._permit("remember_user_fact"), arguments.flag(dry_run, "dry_run")
        return learn(self._repository, thread_or_messages, model, list(self.categories()), dry_run, may_read)

    def compact(self, dry_run: bool = False) -> CompactionReport:
        """Merge duplicates, move expired facts to the history, prune old history, and return a report.

        Merged and expired facts can be restored. With `dry_run`, nothing is changed.
        """
        dry_run = arguments.flag(dry_run, "dry_run")
        return compaction.compact(self._repository, self._repository.partitions, dry_run=dry_run)

    def export(self, format: str = "json") -> str:
        """Return the facts that the caller sees as text, in `"json"`, `"yaml"`, `"markdown"` or `"txt"`.

        Only JSON and YAML keep ids, dates and expiry. No format keeps the history.
        """
        from flow_memory.facts.files.export import write_document

        format = format_named(format)
        drafts = [Draft(**vars(item)) for item in search.listed(self._repository, self._repository.partitions)]
        text = write_document(Document(drafts, list(self.categories()), self.identity()), format)
        if len(text) * 4 > MAX_EXPORT_BYTES and len(text.encode()) > MAX_EXPORT_BYTES:
            logging.getLogger("flow_memory").warning("This export is over 1 GiB, so it must be split to be imported.")
        return text

    def import_file(
        self,
        path: str | PathLike[str],
        *,
        model: Any = None,
        format: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        encoding: str | None = None,
    ) -> ImportReport:
        """Add a file's facts, and return a report. A bad file raises `InvalidInput`, and nothing is stored.

        `format` is `"json"`, `"jsonl"`, `"yaml"`, `"csv"`, `"tsv"`, `"markdown"` or `"txt"`; by default the extension
        and the content decide. With a language `model`, the file can be any text, and `progress(done, total)` is called
        for each piece that the model reads. `encoding` names one that is not UTF, such as `"cp1252"`. With `dry_run`,
        nothing is stored.
        """
        from flow_memory.files.text import read_bytes

        data, name = read_bytes(path, size_limit), Path(path).name
        return self.import_text(
            data, name=name, model=model, format=format, dry_run=dry_run, progress=progress, encoding=encoding
        )

    def import_text(
        self,
        text: str | bytes,
        *,
        name: str = "",
        model: Any = None,
        format: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        encoding: str | None = None,
    ) -> ImportReport:
        """Add the facts in text or bytes, and return a report. The options are those of `import_file`.

        `name` is the file's name, if there is one. It implies the format, and appears in errors.
        """
        from flow_memory.files.text import decode_text

        decoded = None if model is None else decode_text(text, name, size_limit(text), encoding=encoding)
        if decoded is None or is_export(decoded):  # an export skips the model, which would lose each fact's owner
            from flow_memory.facts.files.reader import read_document

            document = read_document(self._settings, text, name=name, format=format, encoding=encoding)
        else:
            from flow_memory.facts.files.extraction import extract_document

            known = list(self.categories())
            document = extract_document(self._settings, decoded, model, known, progress)
        return self.import_document(document, dry_run=dry_run)

    def import_document(self, document: Document, *, dry_run: bool = False) -> ImportReport:
        """Store the `document` of a dry run's report, without asking the model again, and return a new report."""
        return file_import.store_document(self._repository, document, dry_run=arguments.flag(dry_run, "dry_run"))

    def agents(self) -> list[str]:
        """Return the agents that have made a call for this user or been authorised. An agent sees only itself."""
        known = sorted(agent_id for agent_id, _ in self._repository.scan(AGENTS))
        return [agent_id for agent_id in known if self.agent_id in (None, agent_id)]

    def authorize(self, tool_names: Iterable[str] | None) -> None:
        """Store the names of the tools that the user lets this agent use. Any other then raises `NotAllowed`.

        None withdraws the choice, which allows all.
        """
        permissions.authorize(self._repository, tool_names)

    def authorized(self) -> list[str] | None:
        """Return the tools that the user chose for this agent, or None if they have not chosen."""
        return permissions.authorized(self._repository)

    def tools(self, allow: Iterable[str] | None = None, *, on_error: str = "raise") -> list[Callable[..., Any]]:
        """Return plain typed functions for an agent framework, bound to this user and agent.

        They are the tools that the user has authorised, or those of them that `allow` names. With `on_error="output"`,
        a mistake or a refusal goes to the model as `{"error": ...}` instead of being raised.
        """
        from flow_memory.facts.tools import bound_tool, offered_tools

        raises = arguments.choice(on_error, "on_error", ("raise", "output")) == "raise"
        names, chosen = offered_tools(self, allow), self.authorized()
        return [bound_tool(self, name, raises) for name in names if chosen is None or name in chosen]

    def _permit(self, tool: str, *, writes_note: bool = False) -> bool:
        """As `permissions.require`, except that the user may do anything."""
        return self._by_user or permissions.require(self._repository, tool, writes_note=writes_note)

    def _is_note(self, item_id: str) -> bool:
        """Tell whether the item is one of the agent's own facts."""
        repository = self._repository
        return bool(self.agent_id and repository.fetch(repository.partitions[-1].items, [item_id])[item_id])

    def _item_id(self, item_id: str) -> str:
        return arguments.name(self._settings, item_id, "item_id")

    def _existing_category(self, name: str) -> str:
        if (name := checked_category(name)) not in self.categories():
            raise NotFound(f"There is no category {name!r}.", ForDeveloper("List them with categories()."))
        return name

    def _remember(
        self,
        owner: str,
        fact: str,
        overrides: bool,
        replaces: str | None,
        expires_at: Moment | None,
        category: str | None,
    ) -> Remembered:
        may_read = self._permit("remember_user_fact" if owner == "user" else "remember_agent_fact")
        partition = self._repository.partition(owner)
        draft = items.checked_draft(
            self._settings, fact, DEFAULT_CATEGORY if category is None else category, expires_at
        )
        overrides, replaces = arguments.flag(overrides, "overrides"), self._item_id(replaces) if replaces else None
        work = partial(remember, self._repository, partition, draft, category is not None, overrides, replaces)
        done = write_and_compact(self._repository, work)
        if may_read:
            return done
        superseded = done.superseded and permissions.redacted(done.superseded)
        item = permissions.redacted(done.item, fact, category or "")
        return Remembered(item, superseded, [], done.note and inheritance_note(item))
