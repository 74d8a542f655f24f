"""Keeps a file with another date order or decimal mark from turning stored values round."""

from datetime import date
from decimal import Decimal
from typing import Any

from flow_memory.collections.files.notation import WORDS
from flow_memory.collections.files.records import FileRecords
from flow_memory.collections.schema import Readings, Record
from flow_memory.errors import InvalidInput, Option


class Rereadings:
    """Watches the columns that have a cell with two readings, unless the user has said which is meant.

    `earlier` may lack a field, since `put` and release 0.2 remember nothing. `is_new` says that no record is stored.
    """

    def __init__(self, records: FileRecords, earlier: Readings, *, is_new: bool) -> None:
        self._columns, self._key = records.columns, records.schema.key
        self._errors: dict[str, InvalidInput | None] = {}
        """For each watched field, the refusal, or None if every earlier import read it as this file does."""
        for name, column in records.columns.items():
            if not (notation := column.notation) or notation.given or not notation.doubtful:
                continue
            chosen, known = str(notation.chosen), [each for each in earlier.get(name, ()) if each in WORDS]
            other = next((each for each in known if each != chosen), "")
            cause = f"An earlier import had {WORDS[other]}, and this" if other else "This"
            cause += f" file has {WORDS[chosen]}, {notation.reason(other)}."
            mend = f"Write the column with {WORDS[other]}." if other else "Check the file."
            if name != self._key:
                option = Option(notation.option, chosen, "if the stored values are the wrong ones")
                error = InvalidInput(f"Field {name!r}: This would {_harm(notation.option)}. {cause}", mend, option)
                self._errors[name] = None if known == [chosen] else error
            elif other:  # such a key names another record, so no change to a stored one would show it
                problem = f"This would take the key {notation.doubtful} for another record than before. {cause}"
                error = InvalidInput(problem, mend, Option(notation.option, chosen, "if this file is right"))
                raise error.at(f"{records.name}, column {column.header!r:.80}")
            elif not known and not is_new:
                problem = f"the key {notation.doubtful} was read with {WORDS[chosen]}"
                column.note(problem, "Check that the stored keys were too, which the collection does not remember.")

    def check(self, old: Record, new: Record) -> None:
        """Refuse, or warn of, a value that differs from the stored one only as two readings of one cell would."""
        for name, error in self._errors.items():
            if _is_reread(old[name], new[name]):
                if error:
                    raise error
                self._columns[name].note(
                    f"record {str(new[self._key])!r:.80} changes from {old[name]} to {new[name]}, "
                    "which are two readings of one cell",
                    "Check it, and any change like it.",
                )


def _harm(option: str) -> str:
    return "swap the parts of the stored date" if option == "date_order" else "move the stored number's decimal mark"


def _is_reread(old: Any, new: Any) -> bool:
    """True of 1.234 and 1234, and of 2 January and 1 February."""
    if old is None or new is None or old == new:
        return False
    if isinstance(old, date):
        before, after = ((each.year % 100, each.month, each.day) for each in (old, new))
        return before != after and sorted(before) == sorted(after)
    smaller, larger = sorted((Decimal(str(old)), Decimal(str(new))), key=abs)
    return smaller * 1000 == larger
