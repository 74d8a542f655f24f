"""A history of LangChain's items, which have ids: saving a whole conversation again adds only what is new."""

from hashlib import sha256
from typing import Any

from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan
from flow_memory.threads.history import ItemHistory
from flow_memory.threads.keys import IDS
from flow_memory.threads.log import Addition

SUMMARY_ID = "flow-memory-summary"


class IdentifiedHistory(ItemHistory):
    """The ids outlast their items, so that what a limit or a summary took away does not come back."""

    _has_ids = True

    def _drop_stored(self, addition: Addition, items: list[Any]) -> Plan[None]:
        named = [name for item in items if (name := _id(item)) is not None]
        known: dict[str, str] = {}
        noted: dict[str, str] = {}
        if not addition.options.get("has_ids"):  # release 0.1 noted none, and its clear leaves them
            addition.options["has_ids"] = True
            addition.steps.append(commands.delete(IDS))
            stored = values.decode_list((yield from self._log.whole(addition.before)).newest)
            known = noted = {name: _digest(item) for item in stored if (name := _id(item)) is not None}
        elif named:
            (found,) = yield from self._log.execute(commands.get_items(IDS, named))
            addition.steps.append(commands.expect_items(IDS, dict(zip(named, found, strict=True))))
            known = {name: values.decode(json) for name, json in zip(named, found, strict=True) if json}
        repeated = (yield from self._given_ids_since(addition, items)) if named and addition.before.length else set()
        if any(known.get(_id(item) or "", _digest(item)) != _digest(item) for item in items):
            self._warn("a message has the id of a stored one and other content. It was not added.")
        is_new = [
            place not in repeated and _id(item) not in known and _id(item) != SUMMARY_ID
            for place, item in enumerate(items)
        ]
        noted = {name: _digest(item) for item in items if (name := _id(item)) and name not in known} | noted
        if known and any(is_new) and not (yield from self._is_replay(items, is_new, repeated)):
            self._warn(
                "a message was not added, since its id is stored. To say the same again, "
                "as with a message object that is reused or a cached answer, give it a new id."
            )
        addition.items = [item for item, new in zip(addition.items, is_new, strict=True) if new]
        if noted:
            entries = {name: values.item_of(digest) for name, digest in noted.items()}
            addition.steps.append(commands.set_items(IDS, entries, commands.NO_LIMIT, addition.ttl_ms))

    def _is_replay(self, items: list[Any], is_new: list[bool], repeated: set[int]) -> Plan[bool]:
        """Whether the stored messages come first in the call, and end as the thread does."""
        old = [
            place
            for place, new in enumerate(is_new)
            if not new and _id(items[place]) != SUMMARY_ID and not self._lead(items[place])
        ]
        if not old or (old[-1] in repeated and old[-1] < is_new.index(True)):
            return True
        last = values.decode_list((yield from self._log.newest(1))[0])
        return old[-1] < is_new.index(True) and any(_is_same(each, items[old[-1]]) for each in last)

    def _given_ids_since(self, addition: Addition, items: list[Any]) -> Plan[set[int]]:
        """An agent gives an id to each loaded message that has none. Those start the call, and end the thread."""
        start = int(_is_same(values.decode(addition.before.head[0]), items[0]) and self._lead(items[0]) is not None)
        found = set(range(start))
        start += start < len(items) and _id(items[start]) == SUMMARY_ID
        if (most := len(items) - start - 1) > 0:
            stored = values.decode_list((yield from self._log.newest(most))[0])
            for count in range(len(stored), 0, -1):
                if all(map(_is_same, stored[-count:], items[start:])):
                    return found | set(range(start, start + count))
        return found


def _id(item: Any) -> str | None:
    name = item["data"].get("id")
    return name if isinstance(name, str) and name else None


def _digest(item: Any) -> str:
    """Of what the model is sent."""
    data = item["data"]
    return sha256(values.dumps([item["type"], data["content"], data.get("tool_calls")])).hexdigest()[:12]


def _is_same(stored: Any, given: Any) -> bool:
    return _id(given) is not None and (
        _id(stored) == _id(given) or (_id(stored) is None and _digest(stored) == _digest(given))
    )
