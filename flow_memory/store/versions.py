"""A key's kept versions, and going back to one."""

from typing import Any

from flow_memory.aliases import Name
from flow_memory.backends.interface import HISTORY, KEEP_EXPIRY, Command
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute, retry_on_conflict
from flow_memory.errors import LimitExceeded, NotFound
from flow_memory.settings import Settings
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import Version, version
from flow_memory.store.writes import write

MOST_VERSIONS = 1000


def kept(settings: Settings, setting: Command, contents: values.Contents, history: int) -> Command:
    """Turn `setting`, the command that stores `contents`, into one that also keeps the last `history` values."""
    if type(history) is int and not history:
        return setting
    key = arguments.users_key(setting.key)
    keep, json = arguments.count(history, f"history for key {key!r}", least=0), values.contents_json(contents)
    if keep > MOST_VERSIONS or len(json) > settings.max_value_bytes + 2:
        raise LimitExceeded(
            f"The history of key {key!r} can keep {MOST_VERSIONS:,} values of {settings.max_value_bytes:,} bytes "
            f"each, not {keep:,} of {len(json):,}. Keep fewer or smaller ones, or raise FLOW_MEMORY_MAX_VALUE_BYTES."
        )
    return commands.versioned(setting, keep, json) if keep else setting


def is_version_of(stored_version: list[Any], entry: Any) -> bool:
    """Whether an item of a history has the same value as `entry`, a reply to `read`."""
    return values.stored_item(values.json_text(entry)).digest == values.item_of(stored_version[2]).digest


def history(self: Scoped, key: Name) -> Plan[list[Version]]:
    """Return the values that were written with `history=`, by `advance` or by a cursor, newest first."""
    stored = stored_key(arguments.name(self._settings, key, "key"))
    exists, versions = yield from execute(self._namespace, commands.stat(stored), commands.range_(HISTORY + stored))
    return [version(each) for each in values.decode_list(versions[::-1])] if exists else []


def revert(self: Scoped, key: Name, steps: int = 1) -> Plan[Any]:
    """Store and return the kept value that lies `steps` before the present one. It joins the history as the newest."""
    settings = self._settings
    name = arguments.name(settings, key, "key")
    stored, steps = stored_key(name), arguments.count(steps, f"steps for key {name!r}", least=1)

    def attempt() -> Plan[Any]:
        old, newest = yield from execute(
            self._namespace, commands.read(stored), commands.range_(HISTORY + stored, -steps - 1)
        )
        versions = values.decode_list(newest[::-1]) if old else []
        present = values.stored_contents(old) if old else None
        # The present value is the newest version, unless it was written without `history=`.
        earlier = versions[1:] if versions and is_version_of(versions[0], old) else versions
        if len(earlier) < steps:
            raise NotFound(
                f"Key {name!r} has {len(earlier):,} earlier values in its history, too few to go back {steps:,}. "
                "Values are kept when they are written with history=N."
            )
        value = earlier[steps - 1][2]
        contents = values.encode(settings, value, f"The earlier value of key {name!r}")
        setting = kept(settings, commands.set_(stored, contents, KEEP_EXPIRY), contents, versions[0][1])
        yield from write(self, commands.expect(stored, present), setting)
        return value

    return (yield from retry_on_conflict(attempt))
