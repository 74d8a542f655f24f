"""The names of the keys that hold facts, and a fact's stored form. docs/reference/stored-format.md describes them."""

import re
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, NamedTuple

from flow_memory.facts.items import HistoryItem, MemoryItem, wording
from flow_memory.search.terms import query_terms

USER_KIND, AGENT_KIND = "facts", "agent-facts"
IDS, AGENTS, TOOLS, WRITES = "ids", "agents", "tools", "writes"
COMPACTED_TO, READ, GONE = "compacted-to", "read", "gone:"
_DENIAL = re.compile(r"\bnot?\b|n['’]t\b", re.IGNORECASE)

Record = dict[str, Any]


class Partition(NamedTuple):
    """The keys that hold one owner's facts. A caller is kept from others' facts by never being given their keys."""

    owner: str
    items: str
    wordings: str
    history: str
    categories: str
    vectors: str
    changes: str
    identity: str


def partition_of(agent_id: str | None) -> Partition:
    """Return the partition of an agent's own facts, or the user's partition for None."""
    owner, name = ("user", "user") if agent_id is None else ("self", f"agent:{agent_id}")
    return Partition(owner, *(f"{part}:{name}" for part in Partition._fields[1:]))


def changes_key(key: str) -> str | None:
    """Return the key that lists the changes to `key`, or None if `key` does not hold a partition's facts."""
    return "changes:" + key.removeprefix("items:") if key.startswith("items:") else None


def wording_key(content: str) -> str:
    return sha256(wording(content).encode()).hexdigest()[:32]


def gone_key(partition: Partition) -> str:
    return GONE + partition.items.removeprefix("items:")


def fingerprint(content: str) -> str:
    """Hash a fact's keywords: "Lives in Berlin" matches "The user lives in Berlin", but not its negation."""
    keywords = sorted(set(query_terms(content)) - {"user"})
    return sha256(f"{bool(_DENIAL.search(content))} {' '.join(keywords)}".encode()).hexdigest()[:16]


def stamp(moment: datetime | None = None) -> str:
    """Format a UTC time, by default the current one, as text that sorts chronologically."""
    return (moment or datetime.now(UTC)).isoformat(timespec="microseconds")


def has_expired(record: Record) -> bool:
    return bool(record["expires_at"] and record["expires_at"] <= stamp())


def to_item(partition: Partition, item_id: str, record: Record) -> MemoryItem:
    updated, created = (datetime.fromisoformat(record[name]) for name in ("updated_at", "created_at"))
    expires = datetime.fromisoformat(record["expires_at"]) if record["expires_at"] else None
    return MemoryItem(item_id, record["content"], record["category"], partition.owner, updated, created, expires)


def to_history_item(partition: Partition, item_id: str, version: Record) -> HistoryItem:
    item, retired_at = to_item(partition, item_id, version), datetime.fromisoformat(version["retired_at"])
    reason, replaced_by = version["reason"], version["replaced_by"]
    return HistoryItem(**vars(item), reason=reason, retired_at=retired_at, replaced_by=replaced_by)


Shelf = Partition  # the name in release 0.1's pickles
