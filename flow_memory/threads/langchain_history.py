"""A history of LangChain's messages. They have ids, so saving a whole conversation again adds only what is new."""

from hashlib import sha256
from typing import Any

from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan
from flow_memory.threads.history import ItemHistory
from flow_memory.threads.keys import IDS
from flow_memory.threads.log import Addition

SUMMARY_ID = "flow-memory-summary"


class LangChainHistory(ItemHistory):
    """Ids are kept after their messages are trimmed or summarised, so that those messages are not added again."""

    _has_ids = True

    def _drop_stored(self, addition: Addition, items: list[Any]) -> Plan[None]:
        ids = [name for item in items if (name := _id(item)) is not None]
        known: dict[str, str] = {}
        to_record: dict[str, str] = {}
        if not addition.options.get("has_ids"):  # release 0.1 records no ids, and does not delete them on a clear
            addition.options["has_ids"] = True
            addition.steps.append(commands.delete(IDS))
            stored = values.decode_list((yield from self._log.whole(addition.before)).newest)
            known = to_record = {name: _digest(item) for item in stored if (name := _id(item)) is not None}
        elif ids:
            (found,) = yield from self._log.execute(commands.get_items(IDS, ids))
            addition.steps.append(commands.expect_items(IDS, dict(zip(ids, found, strict=True))))
            known = {name: values.decode(json) for name, json in zip(ids, found, strict=True) if json}
        repeated = (yield from self._already_stored(addition, items)) if ids and addition.before.length else set()
        if any(known.get(_id(item) or "", _digest(item)) != _digest(item) for item in items):
            self._warn("a message has the id of a stored one but other content, so it was not added.")
        is_new = [
            index not in repeated and _id(item) not in known and _id(item) != SUMMARY_ID
            for index, item in enumerate(items)
        ]
        to_record = {name: _digest(item) for item in items if (name := _id(item)) and name not in known} | to_record
        if known and any(is_new) and not (yield from self._is_replay(items, is_new, repeated)):
            self._warn(
                "a message was not added, since its id is stored. To say the same again, "
                "as with a message object that is reused or a cached answer, give it a new id."
            )
        addition.items = [item for item, new in zip(addition.items, is_new, strict=True) if new]
        if to_record:
            entries = {name: values.item_of(digest) for name, digest in to_record.items()}
            addition.steps.append(commands.set_items(IDS, entries, commands.NO_LIMIT, addition.ttl_ms))

    def _is_replay(self, items: list[Any], is_new: list[bool], repeated: set[int]) -> Plan[bool]:
        """Tell whether the call is the thread's history followed by new messages, which needs no warning."""
        skipped = (index for index, new in enumerate(is_new) if not new)
        old = [index for index in skipped if _id(items[index]) != SUMMARY_ID and not self._system_part(items[index])]
        if not old or (old[-1] in repeated and old[-1] < is_new.index(True)):
            return True
        last = values.decode_list((yield from self._log.newest(1))[0])
        return old[-1] < is_new.index(True) and any(_is_same(each, items[old[-1]]) for each in last)

    def _already_stored(self, addition: Addition, items: list[Any]) -> Plan[set[int]]:
        """Find the indexes of the items at the start of the call that repeat the end of the thread.

        Ids alone cannot show this, since an agent gives a new id to each loaded message that had none.
        """
        first = values.decode(addition.before.head[0])
        start = int(_is_same(first, items[0]) and self._system_part(items[0]) is not None)
        found = set(range(start))
        start += start < len(items) and _id(items[start]) == SUMMARY_ID
        if (max_count := len(items) - start - 1) > 0:
            stored = values.decode_list((yield from self._log.newest(max_count))[0])
            for count in range(len(stored), 0, -1):
                if all(map(_is_same, stored[-count:], items[start:])):
                    return found | set(range(start, start + count))
        return found


def _id(item: Any) -> str | None:
    name = item["data"].get("id")
    return name if isinstance(name, str) and name else None


def _digest(item: Any) -> str:
    """Hash the parts of a message that are sent to the model."""
    data = item["data"]
    return sha256(values.dumps([item["type"], data["content"], data.get("tool_calls")])).hexdigest()[:12]


def _is_same(stored: Any, given: Any) -> bool:
    return _id(given) is not None and (
        _id(stored) == _id(given) or (_id(stored) is None and _digest(stored) == _digest(given))
    )
