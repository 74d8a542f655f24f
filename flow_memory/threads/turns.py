"""Lets a repeat of a turn take the place of the copy that an earlier attempt stored."""

from typing import Any

from flow_memory.aliases import Name
from flow_memory.codec import arguments, values
from flow_memory.codec.times import time_of, with_time, without_time
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan
from flow_memory.engine.runtime import runtime
from flow_memory.engine.speech import speech_of
from flow_memory.errors import Conflict, InvalidInput
from flow_memory.threads.history import ItemHistory
from flow_memory.threads.log import FIRST_PAGE, Addition, Tail
from flow_memory.threads.window import message_info

_TURNS_TRACKED = 20


class TurnHistory(ItemHistory):
    """One object is one attempt at the turn that its key names. Until it saves, it does not show the earlier copy.

    The items are stored as the framework gave them, so the thread's option `turns` says which are whose. It is a list
    of [the turn, an item's index, the item's digest]. The digest shows whether the item is still there.
    """

    _is_new_run = False
    """Whether a runner has asked for the history. Of encrypted items, only this tells a repeat from a resumed run."""

    def _name_turn(self, idempotency_key: Name | None) -> None:
        if idempotency_key is not None and self._has_ids:
            raise InvalidInput("This history takes no idempotency_key. Give each message an id, and it is stored once.")
        self._turn = arguments.receipt_id(self._settings, "turn", "", idempotency_key)[:16]

    def _without_repeated(self) -> Plan[Tail | None]:
        if not self._turn or self._has_saved or not self._marks((tail := (yield from self._log.tail(0))).options):
            return None
        tail = yield from self._log.whole(tail)
        changes = self._removal(tail, self._copy(tail))
        items = [json for index, old in enumerate(tail.newest) if (json := changes.get(index, old))]
        return tail._replace(length=len(items), head=items[:1], newest=items)

    def _drop_stored(self, addition: Addition, items: list[Any]) -> Plan[None]:
        if not self._turn:
            return (yield from super()._drop_stored(addition, items))
        copy: dict[int, bytes] = {}
        if marks := self._marks(addition.options):
            tail = yield from self._log.tail(max(addition.before.length - min(marks), 0) + FIRST_PAGE)
            if tail.options != addition.before.options:
                raise Conflict(f"Thread {self.thread_id!r} has changed meanwhile.")
            copy = self._copy(tail)
            if repeated := self._repeated(copy, items, addition.items[0].json):
                self._warn_if_other_turns(values.decode_list([*repeated.values()]), items)
                self._log.edit(addition, repeated, self._removal(tail, repeated))
        if not (copy or self._has_saved):
            yield from self._warn_if_seen(addition)
        marked = [mark for mark in addition.options.get("turns", ()) if mark[1] < addition.length]
        marked += [
            [self._turn, index, _digest(item.json)] for index, item in enumerate(addition.items, addition.length)
        ]
        tracked = list(dict.fromkeys(turn for turn, _, _ in reversed(marked)))[:_TURNS_TRACKED]
        addition.options["turns"] = [mark for mark in marked if mark[0] in tracked]

    def _marks(self, options: dict[str, Any]) -> dict[int, str]:
        return {index: digest for turn, index, digest in options.get("turns", ()) if turn == self._turn}

    def _copy(self, tail: Tail) -> dict[int, bytes]:
        """Return the turn's stored items by their indexes."""
        marks, stored = self._marks(tail.options), enumerate(tail.newest, tail.length - len(tail.newest))
        return {index: json for index, json in stored if index in marks and marks[index] == _digest(json)}

    def _repeated(self, copy: dict[int, bytes], items: list[Any], first: bytes) -> dict[int, bytes]:
        """Return the part of the copy that the new items repeat: none of it if they only continue the turn."""
        if not copy:
            return {}
        infos = list(map(message_info, items))
        has_question = any(info.role == "user" or (not info.role and self._is_new_run) for info in infos)
        if self._has_saved:  # an object that was made outside the function that is retried
            return copy if has_question and without_time(first) == without_time(copy[min(copy)]) else {}
        stored = {index: message_info(values.decode(json)) for index, json in copy.items()}
        if has_question or not any(info.role in ("user", "") for info in stored.values()):
            return copy
        # A run that resumes after an approval has the same key as the question, which must stay.
        results = {call_id for info in infos for call_id in info.results}
        start = min((index for index, info in stored.items() if results.intersection(info.results)), default=None)
        return {index: json for index, json in copy.items() if start is not None and index >= start}

    def _removal(self, tail: Tail, copy: dict[int, bytes]) -> dict[int, bytes | None]:
        """Map each index of the copy to None, except that the system prompt stays for the sake of the other turns."""
        changes: dict[int, bytes | None] = dict.fromkeys(copy)
        if 0 in copy and len(copy) < tail.length and (system := self._system_part(values.decode(copy[0]))):
            changes[0] = with_time(values.dumps(system), time_of(copy[0]))
        return changes

    def _warn_if_other_turns(self, replaced: list[Any], items: list[Any]) -> None:
        old, new = ([text for role, text, _ in map(speech_of, each) if role == "user"] for each in (replaced, items))
        if old and (old[:1] != new[:1] or (self._has_saved and old != new)):
            self._warn(
                "this turn replaced an earlier one that has the same idempotency_key, but other words of the user's. "
                "If it is no retry, give each message its own key, and make a new history or session for it."
            )

    def _warn_if_seen(self, addition: Addition) -> Plan[None]:
        if (yield from self._log.execute(commands.read_receipt(self._turn)))[0]:
            self._warn(
                "a turn with this idempotency_key was saved before, but has been summarised, trimmed or cleared since, "
                f"or is over {_TURNS_TRACKED} turns old. It cannot be replaced, so the model may see it twice."
            )
        else:
            addition.steps.append(commands.write_receipt(self._turn, b"1"))


def warn_of_unsent(message_id: str) -> None:
    """Warn for LangGraph's `turn_input`, which cannot always tell a retry from a new message."""
    runtime().warn(
        f"Message {message_id!r} is not sent: the graph has run with this message_id, and seems to have summarised it. "
        "If that run was for something else, such as a greeting or a resume, leave message_id out of its config."
    )


def _digest(json: bytes) -> str:
    return values.stored_item(json).digest[:6].hex()
