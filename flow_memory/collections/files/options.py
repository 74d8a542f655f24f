"""The options for reading a file of records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from flow_memory.collections.files.spellings import MARKS, ORDERS
from flow_memory.errors import InvalidInput
from flow_memory.files.tables import Layout


@dataclass(frozen=True, kw_only=True)
class Options(Layout):
    """The options of an import, which docs/reference/collection-files.md describes."""

    format: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    decimal_mark: str | None = None
    ignore: Sequence[str] = ()
    as_text: Sequence[str] = ()
    as_decimal: Sequence[str] = ()
    types: Mapping[str, type] = field(default_factory=dict)
    """What the operator chose in a preview for the fields of a new collection, in place of the proposed types."""
    proposes_key: bool = False
    """Whether a new collection takes as its key a column that is plainly one, for the operator to approve."""

    def __post_init__(self) -> None:
        is_one_character = isinstance(self.delimiter, str) and len(self.delimiter) == 1
        for name, is_right, wanted in (
            ("date_order", self.date_order in ORDERS, "'dmy', 'mdy' or 'ymd'"),
            ("decimal_mark", self.decimal_mark in MARKS, "'.' or ','"),
            ("sheet", isinstance(self.sheet, str), "a sheet's name"),
            ("delimiter", is_one_character and self.delimiter not in ('"', "\r", "\n"), "one character, such as ';'"),
            ("header_row", _is_row(self.header_row), "a row's number, from 1"),
            ("last_row", _is_row(self.last_row), "a row's number, from 1"),
            *(
                (name, _is_names(getattr(self, name)), "a list of names")
                for name in ("ignore", "as_text", "as_decimal")
            ),
        ):
            if not is_right and (given := getattr(self, name)) is not None:
                raise InvalidInput(f"{name} takes {wanted}, and was given {given!r:.40}.")


def _is_row(number: object) -> bool:
    return type(number) is int and 0 < number < 2**31


def _is_names(names: object) -> bool:
    return isinstance(names, list | tuple) and all(type(name) is str for name in names)
