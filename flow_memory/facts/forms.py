"""The operations behind the manager's forms for facts. Each acts only on the data that the form's page showed."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from flow_memory import language_model
from flow_memory.codec import arguments, values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import Conflict
from flow_memory.facts import categories, edits, records, search
from flow_memory.facts.compaction import write_and_compact
from flow_memory.facts.facts import Facts
from flow_memory.facts.files.document import Document
from flow_memory.facts.items import HistoryItem, MemoryItem, checked_content
from flow_memory.facts.layout import AGENTS, TOOLS, WRITES, stamp
from flow_memory.facts.permissions import PERMISSIONS
from flow_memory.search.caches import caches


def checked_name(memory: Bound, given: str, what: str) -> str:
    """Validate an id or an attribute's name on its own, so that the error can be shown beside its field."""
    return arguments.name(memory._settings, given, what)


def offered_models(memory: Bound) -> dict[str, str]:
    """Return the models that an import may use, keyed by a label that shows no secret."""
    return language_model.offered_models(memory._settings)


def pieces_for_a_model(data: str | bytes, name: str, encoding: str | None = None) -> list[str]:
    from flow_memory.facts.files.extraction import pieces
    from flow_memory.files.text import decode_text

    return list(pieces(decode_text(data, name, encoding=encoding)))


def with_next_piece(facts: Facts, so_far: Document, piece: str, model: str) -> Document:
    from flow_memory.facts.files.extraction import extract_document

    more = extract_document(facts._settings, piece, model, [*facts.categories(), *so_far.categories])
    names = list(dict.fromkeys([*so_far.categories, *more.categories]))
    return Document(so_far.facts + more.facts, names, passed_over=[*so_far.passed_over, *more.passed_over])


def matching(facts: Facts, query: str, category: str | None, limit: int) -> list[MemoryItem]:
    """Return the facts that share a word with the query or are close to it in meaning, best first."""
    repository, query = facts._repository, arguments.query(query)
    return search.search(repository, repository.partitions[-1:], query, category, limit, is_strict=True)


def save(facts: Facts, item: MemoryItem, content: str, category: str | None, expires_at: datetime | None) -> None:
    """Change a fact's text, expiry and any category in one write. Raise `Conflict` if `item` is out of date."""
    content, partition = checked_content(facts._settings, content), facts._repository.partition(item.owner)

    def work(transaction: Transaction) -> Plan[None]:
        yield from edits.update([partition], item.item_id, content, category, item.updated_at, transaction)
        if expires_at != item.expires_at:
            record = yield from transaction.get(partition.items, item.item_id)
            changes = {"expires_at": expires_at and stamp(expires_at), "updated_at": stamp()}
            transaction.set(partition.items, item.item_id, record | changes)

    write_and_compact(facts._repository, work)


def successor(facts: Facts, version: HistoryItem, history: Iterable[HistoryItem]) -> MemoryItem | None:
    """Return the current fact that replaced this version, following a chain of replacements to its end."""
    following = {each.item_id: each.replaced_by for each in reversed(list(history))}
    if facts.get_item(version.item_id) is None:
        # `version` may be an earlier edit, and only a fact's newest version records what replaced it.
        item_id = following.get(version.item_id)
    else:
        item_id = version.replaced_by if version.reason == "superseded" else None
    while item_id and (item := facts.get_item(item_id)) is None:
        item_id = following.pop(item_id, None)
    return item if item_id and item_id != version.item_id else None


def restore(facts: Facts, version: HistoryItem, current: MemoryItem | None, newer: MemoryItem | None) -> None:
    """Restore a version over its fact's `current` text, and retire `newer`. Raise `Conflict` if either has changed."""
    partition = facts._repository.partition(version.owner)

    def work(transaction: Transaction) -> Plan[None]:
        record = yield from transaction.get(partition.items, version.item_id)
        if record and (current is None or record["content"] != current.content):
            raise Conflict("The fact has changed meanwhile, so nothing was restored.")
        if newer:
            record = yield from transaction.get(partition.items, newer.item_id)
            if not record or record["content"] != newer.content:
                raise Conflict("The newer fact has changed meanwhile, so nothing was restored.")
            yield from records.retire(transaction, partition, newer.item_id, record, "superseded", version.item_id)
        yield from edits.restore([partition], version.item_id, version.retired_at, transaction)

    write_and_compact(facts._repository, work)


def category_contents(facts: Facts, name: str) -> dict[str, list[str]]:
    """Return the texts that deleting the user's category would erase, by the id of their fact."""
    return categories.texts(facts._repository, facts._repository.partitions[0], name)


def delete_category(facts: Facts, name: str, shown: dict[str, list[str]]) -> int:
    """Erase the category, except for the facts added or changed since `category_contents` returned `shown`."""
    return categories.erase(facts._repository, name, shown)


def choose_tools(facts: Facts, names: list[str], shown: list[str]) -> None:
    agent_id = facts._repository.require_agent("A choice of tools")

    def work(transaction: Transaction) -> Plan[None]:
        chosen = yield from transaction.get(TOOLS, agent_id)
        if (list(PERMISSIONS) if chosen is None else chosen) != shown:
            raise Conflict("These permissions have changed meanwhile.")
        transaction.set(TOOLS, agent_id, names)

    facts._repository.transact(work)


def blocks(authorized: dict[str, list[str]]) -> dict[str, list[str]]:
    """Of the tools allowed to each agent, return the entries of the agents that may not use them all."""
    return {agent_id: names for agent_id, names in authorized.items() if set(PERMISSIONS) - set(names)}


def put_back_blocks(facts: Facts, authorized: dict[str, list[str]]) -> None:
    """Store these permissions after an erasure, and list their agents so that the user can change them."""

    def work(transaction: Transaction) -> Plan[None]:
        for agent_id, names in authorized.items():
            if (yield from transaction.get(TOOLS, agent_id)) is None:
                transaction.set(TOOLS, agent_id, names)
                transaction.set(AGENTS, agent_id, True)

    facts._repository.transact(work)


def write_count(facts: Facts) -> Any:
    """Return the user's write counter. Read it before the data to be confirmed, and pass it to `remove_agent`."""
    return facts._repository.execute(commands.read(WRITES))[0]


def remove_agent(facts: Facts, count: Any) -> None:
    """Erase an agent's own facts, history and identity. Its permissions stay, in case it comes back."""
    repository = facts._repository
    agent_id, keys = repository.require_agent("Removing an agent"), repository.partitions[-1][1:]
    unchanged = commands.expect(WRITES, values.stored_contents(count) if count else None)
    repository.execute(unchanged, *map(commands.delete, keys), commands.delete_items(AGENTS, [agent_id]))
    caches.drop(repository.namespace)
