"""What a search and an import give."""

from dataclasses import dataclass
from typing import Any

from flow_memory.collections.schema import Schema


@dataclass(frozen=True)
class Hit:
    """A record that a search found."""

    record: Any
    score: float
    """From 0 to 1. Above 0.9, the record holds the query, or a code in it, word for word."""


@dataclass(frozen=True)
class RecordsImported:
    """What `Collection.import_file` did or, in a dry run, would do."""

    added: int
    updated: int
    created: bool
    """Whether the collection is new, with the proposed fields."""
    schema: Schema
    notes: list[str]
    """What in the file was passed over or renamed."""
    dry_run: bool
    digest: str
    """Stands for the counts, the fields and the stored records that it changes. `if_matches` takes it."""
