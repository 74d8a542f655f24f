"""Searches the rows of the status, and names holds in sentences."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from flow_memory.manager import display
from flow_memory.store.editor.scope import ScopeEditor
from flow_memory.store.holds import Hold
from flow_memory.store.status import DeadLetterRow, HoldRow, ListRow, QueueRow, Row, WatermarkRow, state_of, urgency

AnyRow = TypeVar("AnyRow", bound=Row)

_ITEMS_NAMED = 3


def holds_of(scope: ScopeEditor, text: str = "") -> list[HoldRow]:
    return matching((HoldRow(scope.kind, scope.name, hold) for hold in scope.store.holds()), text, in_scope_name=False)


def matching(rows: Iterable[AnyRow], text: str, *, in_scope_name: bool = True) -> list[AnyRow]:
    """The rows that contain the text, in any case. Those most likely to need attention come first."""
    wanted = text.casefold()

    def matches(row: Row) -> bool:
        return any(wanted in each.casefold() for each in (*_texts(row), in_scope_name and row.name) if each)

    return sorted(filter(matches, rows) if text else rows, key=urgency)


def item_of(hold: Hold) -> str:
    """The item's JSON. A lock has none, and nor has a claim that release 0.2 made."""
    return "" if hold.item is None and hold.kind != "job" else display.compact(hold.item)


def line_for(hold: Hold) -> str:
    """Such as `Abandoned job of orders: {"id": 7}`."""
    state, key = state_of(hold), display.visible(display.clip(hold.key, 40))
    what = (hold.kind if state == "held" else f"{state} {hold.kind}").capitalize()
    return f"{what}: {key}" if hold.kind == "lock" else f"{what} of {key}: {item_of(hold)}"


def jobs_note(going: Sequence[Hold], staying: Sequence[Hold], *, is_done: bool) -> str:
    """The sentences that account for a queue's jobs when the queue is removed."""
    note = ""
    if going:
        verb = "went" if is_done else "will go"
        note += f" {display.counted(len(going), 'abandoned job')} {verb} too, never to be done: {_items(going)}."
    if staying:
        note += (
            f" {display.counted(len(staying), 'job is', 'jobs are')} out with a worker: {_items(staying)}."
            " A job that fails brings its list back."
        )
    return note


def _items(jobs: Sequence[Hold]) -> str:
    named = ", ".join(display.clip(item_of(job), 30) for job in jobs[:_ITEMS_NAMED])
    return named if len(jobs) <= _ITEMS_NAMED else f"{named} and {len(jobs) - _ITEMS_NAMED:,} more"


def _texts(row: Row) -> Iterable[str | None]:
    if isinstance(row, HoldRow):
        hold = row.hold
        # JSON escapes quotation marks and backslashes, so text is searched as it is.
        item = hold.item if isinstance(hold.item, str) else None
        return hold.key, item_of(hold), item, hold.flow_name, hold.flow_run_id, hold.id, row.state
    if isinstance(row, WatermarkRow):
        return row.key, row.flow_name, row.flow_run_id
    assert isinstance(row, QueueRow | DeadLetterRow | ListRow)
    return row.key, *(row.sources if isinstance(row, DeadLetterRow) else ())
