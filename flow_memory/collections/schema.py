"""A collection's schema, and the validation of records against it."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any

from flow_memory.aliases import Filter
from flow_memory.codec.jsonable import to_jsonable
from flow_memory.codec.values import dumps
from flow_memory.collections.values import TYPES, checked_value, too_large, unknown
from flow_memory.errors import InvalidInput, LimitExceeded
from flow_memory.settings import Settings

Record = dict[str, Any]
Readings = dict[str, list[str]]
"""Each field's decimal marks, date orders and currencies in imports, and "inferred" if one chose its type."""

INDEXED_BYTES = 1024
"""The limit on indexed text. An index entry holds a field and the key, and PostgreSQL allows it 2,704 bytes."""


@dataclass(frozen=True)
class Schema:
    """A collection's definition, from `Collection.schema`: its fields, and the options that `create` was given."""

    fields: dict[str, type]
    """Maps each field's name to its type."""
    key: str
    """The field that identifies a record."""
    generates_keys: bool = False
    """Whether a record that is put without a key gets a generated one."""
    required: list[str] = field(default_factory=list)
    """The fields, besides the key, that cannot be None."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The value, in JSON form, that each of these fields gets when a record leaves it out."""
    index: list[str] = field(default_factory=list)
    """The fields that were given an index. The key, unique fields and links have one anyway."""
    unique: list[str] = field(default_factory=list)
    """The fields in which no two records may have the same value."""
    search: list[str] = field(default_factory=list)
    """The fields that `Collection.search` reads."""
    links: dict[str, str] = field(default_factory=dict)
    """Maps each field that holds another record's key to that record's collection."""
    owner: str | None = None
    """The field that holds the id of the user whose record it is."""

    @cached_property
    def indexed(self) -> frozenset[str]:
        """The fields that have an index of any kind."""
        return frozenset([self.key, *self.index, *self.unique, *self.links])


def schema_to_json(schema: Schema) -> dict[str, Any]:
    """Leave out an `owner` that is None, since release 0.2 cannot read a schema that has that entry."""
    data = {name: value for name, value in dataclasses.asdict(schema).items() if value is not None}
    return data | {"fields": {name: kind.__name__ for name, kind in schema.fields.items()}}


def schema_from_json(data: dict[str, Any]) -> Schema:
    fields: dict[str, Any] = {"fields": {name: TYPES[kind] for name, kind in data["fields"].items()}}
    return Schema(**data | fields)


def type_of(schema: Schema, name: object, collection: str) -> type:
    if not isinstance(name, str) or name not in schema.fields:
        raise InvalidInput(unknown(f"Collection {collection!r} has no field", name, schema.fields))
    return schema.fields[name]


def with_owner(schema: Schema, owner: str) -> Schema:
    """Return the schema with this field as its owner, and with an index on it."""
    index = schema.index if owner in schema.indexed else [*schema.index, owner]
    return dataclasses.replace(schema, owner=owner, index=index)


def owner_value(schema: Schema, user_id: str) -> str | int | None:
    """Return a user's id as the owner field holds it, or None if it cannot. User "007" is not user 7."""
    if schema.owner and schema.fields[schema.owner] is int:
        is_integer = re.fullmatch(r"0|-?[1-9][0-9]{0,18}", user_id) and -(2**63) <= int(user_id) < 2**63
        return int(user_id) if is_integer else None
    return None if "\0" in user_id else user_id


def owned_by(schema: Schema, user_id: str) -> Filter:
    """Return the filter for a user's records, in a collection that has an owner."""
    value = owner_value(schema, user_id)
    return {str(schema.owner): {"$in": [] if value is None else [value]}}


def checked_key(settings: Settings, schema: Schema, key: object, collection: str) -> Any:
    return checked_value(settings, schema.fields[schema.key], key, f"The key {schema.key!r} of {collection!r}")


def as_mapping(settings: Settings, record: object) -> Mapping[Any, Any]:
    if hasattr(record, "model_dump"):
        record = _fields_of(settings, record)
    elif dataclasses.is_dataclass(record):
        record = to_jsonable(record, settings.max_depth, "The record")
    if not isinstance(record, Mapping):
        raise InvalidInput(f"A record is a dict or a pydantic model, and this is a {type(record).__name__}.")
    return record


def _fields_of(settings: Settings, model: Any) -> Record:
    """Return a model's fields by name, ignoring its aliases. Only non-scalar values use pydantic's serialisers."""
    fields = dict(model)
    if others := [
        name for name, value in fields.items() if not isinstance(value, str | int | float | Decimal | date | None)
    ]:
        dumped, known = to_jsonable(model, settings.max_depth, "The record"), type(model).model_fields
        for name in others:
            alias = known[name].serialization_alias if name in known else None
            fields[name] = dumped.get(name, dumped.get(alias, fields[name]))
    return fields


def checked_fields(settings: Settings, schema: Schema, given: object, collection: str) -> Record:
    """Validate the given fields, and convert each value to its field's type. Missing fields are not added."""
    record = {}
    for name, value in (given if type(given) is dict else as_mapping(settings, given)).items():
        kind = type_of(schema, name, collection)
        record[name] = None if value is None else checked_value(settings, kind, value, f"Field {name!r}")
    return record


def completed(settings: Settings, schema: Schema, given: Record) -> Record:
    """Fill in the missing fields with their defaults or None, and check the whole record against the rules."""
    record = dict.fromkeys(schema.fields) | given
    for name, default in schema.defaults.items():
        if name not in given:
            record[name] = checked_value(settings, schema.fields[name], default, f"The default of {name!r}")
    for name in schema.required:
        if record[name] is None:
            raise InvalidInput(f"Field {name!r} is required, and has no value.")
    for name in schema.indexed:
        if type(value := record[name]) is str and len(value) > INDEXED_BYTES // 4 and _bytes(value) > INDEXED_BYTES:
            raise LimitExceeded(f"Field {name!r} has an index, and so takes up to {INDEXED_BYTES:,} bytes of text.")
    if size_of(record) > settings.max_value_bytes:
        raise too_large(settings, "The record")
    return record


def size_of(record: Record) -> int:
    """Estimate a record's bytes: text as UTF-8, lists and dicts as JSON, and eight for any other field."""
    size = 0
    for value in record.values():
        kind = type(value)
        size += _bytes(value) if kind is str else len(dumps(value)) if kind is list or kind is dict else 8
    return size


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
