"""Validates the arguments of `Collection.create`, and turns them into a `Schema`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from flow_memory.codec import arguments
from flow_memory.collections.schema import Schema, type_of, with_owner
from flow_memory.collections.values import TYPES, as_json, checked_value, retyped_text, unknown
from flow_memory.errors import InvalidInput, LimitExceeded
from flow_memory.settings import Settings

MOST_FIELDS = 300
GENERATED_KEY = "id"

_KEY_TYPES = (str, int, date, datetime)
_INDEXABLE_TYPES = (str, int, float, bool, Decimal, date, datetime)
_JSON_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
_JSON_FORMATS = {"date": date, "date-time": datetime}


def declared(
    settings: Settings,
    collection: str,
    fields: object,
    key: str | None = None,
    index: Iterable[str] = (),
    unique: Iterable[str] = (),
    search: Iterable[str] = (),
    links: Mapping[str, str] | None = None,
    owner: str | None = None,
) -> Schema:
    if isinstance(fields, type) and hasattr(fields, "model_fields"):
        schema = _model_schema(settings, fields)
    elif isinstance(fields, Mapping) and fields:
        schema = Schema({checked_field_name(name): _type(kind, name) for name, kind in fields.items()}, GENERATED_KEY)
    else:
        raise InvalidInput("fields must be a pydantic model's class, or a dict of types such as {'name': str}.")
    if len(schema.fields) > MOST_FIELDS:
        raise LimitExceeded(f"A collection has up to {MOST_FIELDS} fields. Put the others in a field of type dict.")
    if key is None:
        schema = replace(schema, fields={GENERATED_KEY: int} | schema.fields, generates_keys=True)
    if not isinstance(links := {} if links is None else links, Mapping):
        raise InvalidInput("links must be a dict from a field to a collection, such as {'company_id': 'companies'}.")

    def field_names(option: str, given: object, types: tuple[type, ...]) -> list[str]:
        names = [given] if isinstance(given, str) else arguments.several(() if given is None else given, option)
        for name in names:
            if (kind := type_of(schema, name, collection)) not in types:
                allowed = ", ".join(each.__name__ for each in types)
                raise InvalidInput(f"{option} takes a field of type {allowed}, and {name!r} is {kind.__name__}.")
        return list(dict.fromkeys(names))

    (key,) = field_names("key", [GENERATED_KEY], (int, str)) if key is None else field_names("key", [key], _KEY_TYPES)
    schema = replace(
        schema,
        key=key,
        required=[name for name in schema.required if name != key],
        defaults={name: value for name, value in schema.defaults.items() if name != key},
        index=field_names("index", index, _INDEXABLE_TYPES),
        unique=field_names("unique", unique, _INDEXABLE_TYPES),
        search=field_names("search", search, (str, list)),
        links={name: checked_name(settings, links[name]) for name in field_names("links", [*links], _KEY_TYPES)},
    )
    return schema if owner is None else with_owner(schema, field_names("owner", [owner], (str, int))[0])


def retyped(schema: Schema, kinds: Mapping[str, type]) -> Schema:
    """Return the schema with these fields as `str` or `Decimal`, or raise if their stored values may not fit."""
    for name, kind in kinds.items():
        was = schema.fields[name]
        if was in (list, dict) or (kind is Decimal and was not in (int, float, Decimal)):
            raise InvalidInput(f"Field {name!r} is {was.__name__}, and cannot become {kind.__name__}.")
        if name == schema.key and was in (date, datetime):
            raise InvalidInput(
                f"The key {name!r} cannot become text: a date that is written another way would be another record."
            )
    defaults = {name: retyped_text(value) if name in kinds else value for name, value in schema.defaults.items()}
    return replace(schema, fields=schema.fields | dict(kinds), defaults=defaults)


def checked_name(settings: Settings, name: object) -> str:
    """Return a collection's name as text, or raise `InvalidInput`."""
    what = "A collection's name"
    checked: str = checked_value(settings, str, arguments.name(settings, name, what), what)
    return checked


def checked_field_name(name: object) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= 200 or not name.isprintable() or name != name.strip():
        raise InvalidInput(f"{name!r:.80} cannot name a field. Pass up to 200 characters, with no space at either end.")
    if "." in name or name[0] in "$-":
        raise InvalidInput(f"{name!r} cannot name a field: filters and sorting reserve dots, and a leading $ or -.")
    return name


def _union_members(annotation: Any) -> list[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        return _union_members(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [each for part in get_args(annotation) for each in _union_members(part)]
    return [annotation]


def _type(annotation: Any, name: str) -> type:
    if isinstance(annotation, str):
        kinds = {TYPES.get(annotation)}
    else:
        kinds = {_stored_type(each) for each in _union_members(annotation) if each is not NoneType}
    if len(kinds) != 1 or (kind := kinds.pop()) is None:
        given = getattr(annotation, "__name__", None) or str(annotation)
        raise InvalidInput(unknown(f"Field {name!r} cannot have the type", given, TYPES))
    return kind


def _stored_type(annotation: Any) -> type | None:
    """Return the field type for an annotation. An enum, a UUID or a nested model takes the type of its JSON form."""
    if (kind := get_origin(annotation) or annotation) in TYPES.values():
        return TYPES[kind.__name__]
    from pydantic import TypeAdapter

    try:
        described = TypeAdapter(annotation).json_schema(mode="serialization")
    except Exception:  # pydantic's errors for an unsupported annotation have no common base class
        return None
    if described.get("format") == "binary":
        return None
    json_type = "object" if "$ref" in described else described.get("type", "")  # a model that contains itself
    return _JSON_FORMATS.get(described.get("format", "")) or _JSON_TYPES.get(json_type)


def _model_schema(settings: Settings, model: Any) -> Schema:
    schema = Schema({}, GENERATED_KEY)
    for name, info in model.model_fields.items():
        kind = schema.fields[checked_field_name(name)] = _type(info.annotation, name)
        # Defaults are stored in the schema, so a factory such as uuid4 is unusable. An empty list or dict is fine.
        is_container = kind in (list, dict) and not info.default_factory_takes_validated_data
        has_fixed_default = not info.is_required() and (
            info.default_factory is None or (is_container and not info.default_factory())
        )
        if has_fixed_default and (default := info.get_default(call_default_factory=True)) is not None:
            schema.defaults[name] = as_json(checked_value(settings, kind, default, f"The default of {name!r}"))
        if NoneType not in _union_members(info.annotation) and (name in schema.defaults or not has_fixed_default):
            schema.required.append(name)
    return schema
