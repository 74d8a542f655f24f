"""The results of a search and of an import."""

from dataclasses import dataclass, field
from typing import Any

from flow_memory.collections.schema import Schema

MOST_CHANGES = 50


@dataclass(frozen=True)
class Hit:
    """A record that a search found."""

    record: Any
    """The whole record: a dict, or the type that `return_as` named."""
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
    """How many of the file's records are new."""
    updated: int
    """How many of the file's records were stored already: `changed` + `unchanged`."""
    created: bool
    """Whether the import creates the collection, with fields inferred from the file."""
    schema: Schema
    """The collection's definition after the import."""
    notes: list[str]
    """Sentences on what was passed over, renamed or in doubt. The warnings, which say what to do, come first."""
    dry_run: bool
    digest: str
    """A hash of the file's values, the schema and the records as they were. Pass a dry run's as `if_matches`."""
    changed: int = 0
    """How many of the stored records get another value in some field."""
    unchanged: int = 0
    """How many had the file's values already. They are not written or embedded again."""
    changes: list[FieldChange] = field(default_factory=list)
    """The first 50 changed fields, in the file's order, each with `key`, `field`, `old` and `new`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.2 rewrote every record, and its pickles lack the last three fields."""
        vars(self).update({"changed": state["updated"], "changes": []} | state)
