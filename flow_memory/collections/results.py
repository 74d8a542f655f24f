"""The results of a search and of an import."""

from dataclasses import dataclass, field
from typing import Any

from flow_memory.collections.schema import Schema

MOST_CHANGES = 50


@dataclass(frozen=True)
class Hit:
    """A record that a search found."""

    record: Any
    score: float
    """From 0 to 1. Above 0.9, the record contains the query, or a code from the query, word for word."""
    passage: str = ""
    """The part of a long text that matches best. A short record gives its searched fields, one on each line."""


@dataclass(frozen=True)
class FieldChange:
    """A field of the stored record `key` that an import gives another value."""

    key: Any
    field: str
    old: Any
    new: Any


@dataclass(frozen=True)
class RecordsImported:
    """What `Collection.import_file` did or, in a dry run, would do."""

    added: int
    updated: int
    """How many of the file's records were stored already: `changed` + `unchanged`."""
    created: bool
    """Whether the import creates the collection, with fields inferred from the file."""
    schema: Schema
    notes: list[str]
    """Messages about the parts of the file that were skipped or renamed."""
    dry_run: bool
    digest: str
    """A hash of the counts, the schema and the records before the import. Pass a dry run's as `if_matches`."""
    changed: int = 0
    unchanged: int = 0
    """How many had the file's values already. They are not written or embedded again."""
    changes: list[FieldChange] = field(default_factory=list)
    """The first 50 changed fields, in the order of the file's records."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.2 rewrote every record, and its pickles lack the last three fields."""
        vars(self).update({"changed": state["updated"], "changes": []} | state)
