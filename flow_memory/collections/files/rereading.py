"""Catches a file that is read in another way than the stored records were: its dates, its numbers or its keys."""

from collections import Counter
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Any

from flow_memory.collections import queries
from flow_memory.collections.files import spellings
from flow_memory.collections.files.columns import WAS_INT
from flow_memory.collections.files.notation import WORDS, Notation
from flow_memory.collections.files.records import FileRecords
from flow_memory.collections.files.spool import Spool
from flow_memory.collections.schema import Record
from flow_memory.collections.session import Session
from flow_memory.collections.tables import Tables
from flow_memory.collections.upsert import Given
from flow_memory.errors import InvalidInput, Option
from flow_memory.files.bad_rows import MOST_ROWS

_HARMS = {"date_order": "swap the parts of the stored date", "decimal_mark": "move the stored number's decimal mark"}


class Rereadings:
    """Pass each of the file's records to `compare`, and then call `finish`.

    The collection may remember no reading of a field, since `put` and release 0.2 leave none.
    """

    def __init__(self, session: Session, tables: Tables, records: FileRecords, spool: Spool) -> None:
        self._session, self._tables, self._records, self._spool = session, tables, records, spool
        self._key = key = tables.schema.key
        self._looks_for_double = WAS_INT in [*tables.readings.get(key, ()), *records.readings().get(key, ())]
        self._twins: dict[str, tuple[str, str]] = {}  # the place and the text of each new key, by its plain number
        # For each field, how many cells with two readings would turn a stored value into the other, and would not.
        self._turned, self._others = Counter[str](), Counter[str]()
        self._places: dict[str, list[str]] = {}
        if (column := records.columns.get(key)) and column.is_in_doubt and (notation := column.notation):
            # Such a key names another record, so no change to a stored one would show it.
            if self._other_reading(key, notation):
                harm = f"take the key {notation.doubtful} for another record than before"
                raise self._refusal(key, notation, harm).at(f"{records.name}, column {column.header!r:.80}")
            if not self._earlier(key) and session.counters(tables).changes:
                problem = f"the key {notation.doubtful} was read with {WORDS[str(notation.chosen)]}"
                column.note(problem, "Check that the stored keys were too, which the collection does not remember.")

    def compare(self, given: Given, stored: Record) -> None:
        if self._looks_for_double and not stored:
            key = given.fields.get(self._key) or ""
            for number in spellings.numbers(spellings.plain(key)).values():
                if (twin := format(number, "f").removesuffix(".0")) != key:
                    self._twins.setdefault(twin, (given.place, key))
            if len(self._twins) >= queries.BATCH:
                self._note_double()
        for name in given.doubtful:
            if stored.get(name) is None:
                continue
            if not _is_reread(stored[name], given.fields[name]):
                self._others[name] += 1
                continue
            self._turned[name] += 1
            if len(places := self._places.setdefault(name, [])) <= MOST_ROWS:
                places.append(given.place)

    def finish(self, refuse: Callable[[InvalidInput], None]) -> None:
        """One date may really move from 2 January to 1 February. A misreading turns most such cells round."""
        self._note_double()
        for name, places in self._places.items():
            column, turned, others = self._records.columns[name], self._turned[name], self._others[name]
            if (notation := column.notation) and (self._other_reading(name, notation) or turned > max(others, 1)):
                for place in places:
                    refuse(self._refusal(name, notation, _HARMS[notation.option]).at(f"{place}: Field {name!r}"))
            elif not others and not self._earlier(name):
                self._records.note(
                    f"{places[0]}: Field {name!r} changes, and its stored value is the other reading of this cell.",
                    "Check that the change is meant.",
                )

    def _earlier(self, name: str) -> list[str]:
        return [each for each in self._tables.readings.get(name, ()) if each in WORDS]

    def _other_reading(self, name: str, notation: Notation) -> str:
        return next((each for each in self._earlier(name) if each != notation.chosen), "")

    def _refusal(self, name: str, notation: Notation, harm: str) -> InvalidInput:
        chosen, other = str(notation.chosen), self._other_reading(name, notation)
        start = f"An earlier import had {WORDS[other]}, and this" if other else "This"
        return InvalidInput(
            f"This would {harm}. {start} file has {WORDS[chosen]}, {notation.reason(other)}.",
            f"Write the column with {WORDS[other]}." if other else "Check the file.",
            Option(notation.option, chosen, "if this file is right"),
        )

    def _note_double(self) -> None:
        """Warn of a new key 0341 if the record 341 is stored, unless the file has both."""
        twins, self._twins = self._twins, {}
        stored = queries.by_keys(self._session, self._tables, list(twins))
        if twin := next((each for each in twins if each in stored and not self._spool.has_key(each)), None):
            self._looks_for_double, (place, key) = False, twins[twin]
            self._records.note(
                f"{place}: The key {key!r:.80} makes a new record beside {twin!r}, which may have been stored while "
                "the key was a number. So does any key like it.",
                "If the two are one record, remove the older.",
            )


def _is_reread(old: Any, new: Any) -> bool:
    """True of 1.234 and 1234, and of 2 January and 1 February."""
    if isinstance(old, date):
        before, after = ((each.year % 100, each.month, each.day) for each in (old, new))
        return before != after and sorted(before) == sorted(after)
    if old == new:
        return False
    smaller, larger = sorted((Decimal(str(old)), Decimal(str(new))), key=abs)
    return smaller * 1000 == larger
