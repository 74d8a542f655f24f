"""The commands for one item of a list or a dictionary."""

from flow_memory.cli import output
from flow_memory.cli.options import PROJECT_SCOPE, AsJson, Scope, Typed, TypedAsJson, typed_value, warn_of_text
from flow_memory.errors import NotFound
from flow_memory.store.editor.browser import Browser


def add_to_list(
    key: str, item: Typed, /, *, unique: bool = False, scope: Scope = PROJECT_SCOPE, as_json: TypedAsJson = False
) -> None:
    """Add an item at the end of a list.

    Args:
        key: The list's key.
        item: The text to add, or - to read it from standard input.
        unique: Add nothing if an equal item is there.
    """
    store = scope.store()
    added = store.add_to_list(key, typed_value(item, as_json), unique=unique)
    if added and not as_json and not (Browser(store).read(key, 0) or b'"').startswith(b'"'):
        warn_of_text(f"{key!r} holds numbers or other JSON, and this item is text.")
    output.report(as_json, {"added": added}, f"Added to {key!r}." if added else f"{key!r} has this item already.")


def remove_from_list(key: str, item: Typed, /, *, scope: Scope = PROJECT_SCOPE, as_json: TypedAsJson = False) -> None:
    """Remove the first equal item from a list.

    Args:
        key: The list's key.
        item: The text to remove, or - to read it from standard input.
    """
    if not scope.store().remove_from_list(key, typed_value(item, as_json)):
        hint = "" if as_json else " For a number or other JSON, pass --json."
        raise NotFound(f"There is no such item in a list {key!r} in this scope.{hint}")
    output.report(as_json, {"removed": True}, f"Removed from {key!r}.")


def add_to_dictionary(
    key: str, item_key: str, value: Typed, /, *, scope: Scope = PROJECT_SCOPE, as_json: TypedAsJson = False
) -> None:
    """Add or replace an item of a dictionary.

    Args:
        key: The dictionary's key.
        item_key: The item's key.
        value: The text to store, or - to read it from standard input.
    """
    store = scope.store()
    was_text = as_json or isinstance(store.get_from_dictionary(key, item_key), str | None)
    is_new = store.add_to_dictionary(key, item_key, typed_value(value, as_json))
    if not was_text:
        warn_of_text(f"{item_key!r} held a number or other JSON, and now holds text.")
    output.report(as_json, {"new": is_new}, f"{'Added' if is_new else 'Replaced'} {item_key!r} in {key!r}.")


def remove_from_dictionary(
    key: str, item_key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False
) -> None:
    """Remove an item from a dictionary."""
    if not scope.store().remove_from_dictionary(key, item_key):
        raise NotFound(f"There is no item {item_key!r} in a dictionary {key!r} in this scope.")
    output.report(as_json, {"removed": True}, f"Removed {item_key!r} from {key!r}.")
