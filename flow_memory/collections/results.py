"""The results of a search and of an import."""

from dataclasses import dataclass
from typing import Any

from flow_memory.collections.schema import Schema


@dataclass(frozen=True)
class Hit:
    """A record that a search found."""

    record: Any
    score: float
    """From 0 to 1. Above 0.9, the record contains the query, or a code from the query, word for word."""
    passage: str = ""
    """The part of a long text that matches best. A short record gives its searched fields, one on each line."""


@dataclass(frozen=True)
class RecordsImported:
    """What `Collection.import_file` did or, in a dry run, would do."""

    added: int
    updated: int
    created: bool
    """Whether the import creates the collection, with fields inferred from the file."""
    schema: Schema
    notes: list[str]
    """Messages about the parts of the file that were skipped or renamed."""
    dry_run: bool
    digest: str
    """A hash of the counts, the schema and the records before the import. Pass a dry run's as `if_matches`."""
