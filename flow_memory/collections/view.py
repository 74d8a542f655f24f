"""What an agent's tools may see and change: which collections, which of their records, and which fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from flow_memory.aliases import Filter
from flow_memory.collections.schema import Record, Schema, owned_by, owner_value, type_of
from flow_memory.errors import InvalidInput, NotAllowed

Writable = list[str] | Literal["all"]


@dataclass(frozen=True)
class View:
    """Restricts an agent's tools to these collections, and in each to the records that match all of its filters."""

    filters: Mapping[str, list[Any]]
    common: Any
    """The filter that applies to every collection, or None."""
    writable: Mapping[str, Writable]
    """For each collection, the fields that may change, or "all" to add and remove too."""
    user_id: str | None = None
    """Whose records are shown, in the collections that have an owner."""

    def owner_in(self, schema: Schema) -> str | None:
        """Return the field that confines this view to its user's records, if there is one."""
        return None if self.user_id is None else schema.owner

    def owner_filters(self, schema: Schema) -> list[Filter]:
        """Ask this in each transaction, since a collection can get its owner after the tools were built."""
        return [owned_by(schema, self.user_id)] if schema.owner and self.user_id is not None else []

    def allows_all(self, name: str) -> bool:
        return self.writable.get(name) == "all"

    def changeable(self, name: str, schema: Schema) -> list[str]:
        """Return the fields that may change in a stored record. The key and the user's id never do."""
        fields = list(schema.fields if self.allows_all(name) else self.writable.get(name, ()))
        for field in fields:
            type_of(schema, field, name)
        return [field for field in fields if field not in (schema.key, self.owner_in(schema))]

    def with_owner(self, name: str, schema: Schema, fields: Record) -> Record:
        """Fill in the user's id. Raise `NotAllowed` if the fields name another owner."""
        if not schema.owner or self.user_id is None:
            return fields
        if (value := owner_value(schema, self.user_id)) is None:
            raise NotAllowed(f"This user can have no records in {name!r}: their id does not fit {schema.owner!r}.")
        if fields.get(schema.owner, value) != value:
            raise NotAllowed(f"Field {schema.owner!r} says whose record it is, and is set for you. Leave it out.")
        return fields | {schema.owner: value}

    def permitted(self, name: str, schema: Schema, fields: Record, stored: Record | None) -> Record:
        """Return the fields to merge into `stored`, which is None if the view shows no such record, or else raise."""
        # Each message is the same for a hidden record as for a missing one, so that it gives no key away.
        if self.allows_all(name):
            is_generated = schema.generates_keys and self.owner_in(schema) not in (None, schema.key)
            if is_generated and not stored and (key := fields.get(schema.key)) is not None:
                raise InvalidInput(f"There is no record {key!r:.80}. To add one, leave {schema.key!r} out.")
            return fields
        if not (allowed := self.changeable(name, schema)):
            raise NotAllowed(f"Collection {name!r} can only be read here.")
        if not stored:
            raise NotAllowed(f"Records cannot be added to {name!r} here. Give the {schema.key!r} of one that it has.")
        # Models often send back the whole record, so other fields may be given if they stay as they are.
        for field, value in fields.items():
            if field not in allowed and value != stored[field]:
                listed = ", ".join(map(repr, allowed))
                raise NotAllowed(f"Field {field!r} of {name!r} cannot be changed here. These can: {listed}.")
        return {field: value if field in allowed else stored[field] for field, value in fields.items()}
