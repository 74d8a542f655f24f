"""Reads JSON and JSON Lines: a fields text at once, or a file of records one record at a time."""

import json
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from decimal import Decimal
from itertools import repeat
from typing import Any, NoReturn

from flow_memory.errors import InvalidInput, LimitExceeded, Option
from flow_memory.files.text import FileLine, Lines, Source

_Events = Iterator[tuple[str, Any]]

_NO_RECORD = 'A record is an object, such as {"id": 1}, and this is not one.'
_ADVICE = (
    'Save the records as a list of objects, such as [{"id": 1}].',
    Option("format", "jsonl", "for one on each line"),
)


class _Malformed(InvalidInput):
    """A fault in the JSON, before the file's name and the record's number are added to its message."""


class _Number(str):
    """A number, NaN or Infinity, exactly as it was written."""


def parse(text: str, *, as_written: bool = False, name: str | None = None) -> Any:
    """Parse a JSON text. A fraction becomes a Decimal, and NaN and a repeated key are refused.

    With `as_written`, a number stays text (of a subclass of str) and an object is a tuple of all its pairs.
    With the file's `name`, a syntax error says which line it is on.
    """
    try:
        return (_AS_WRITTEN if as_written else _EXACT).decode(text)
    except InvalidInput:
        raise
    except json.JSONDecodeError as error:
        line, refusal = error.lineno, InvalidInput(f"This is not valid JSON. {_syntax_advice(error)}")
    except (ValueError, ArithmeticError, RecursionError):
        line, refusal = 1, LimitExceeded("This JSON is nested too deeply, or has a number that is too long.")
    raise refusal if name is None else FileLine(name, line).located(refusal)


def _syntax_advice(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if after.startswith(("//", "/*", "#")):
        return "Remove the comment."
    if re.match(r",\s*[\]}]", after) or (before.endswith(",") and after.startswith(("]", "}"))):
        return "Remove the comma before the closing bracket."
    return f"{error.msg.removesuffix(' at')} at character {error.colno}. Check the quotes, commas and brackets."


def lines_of_values(text: str) -> Iterator[int]:
    """Yield the line on which each of the text's values starts, leaving keys out, and then the last line for ever.

    `json` does not keep line numbers, so this reads the text again. Call it only to word an error.
    """
    number = 1

    def lines() -> Generator[bytes]:
        nonlocal number
        for line in text.rstrip().split("\n")[:-1]:
            yield f"{line}\n".encode()
            number += 1

    with suppress(_Malformed, ValueError), closing(_events(lines())) as events:
        yield from (number for event, _ in events if event not in ("map_key", "end_map", "end_array"))
    yield from repeat(number)


def json_lines(source: Source, *, as_written: bool = False) -> Iterator[tuple[int, Any]]:
    """Yield each line's number and value. The value must be an object, unless it is parsed `as_written`."""
    lines = Lines(source)
    for number, line in enumerate(lines, 1):
        lines.start_row()
        # Files that were concatenated have a byte order mark at the start of each part.
        if not (line := line.lstrip("\ufeff").rstrip("\r\n")).strip():
            continue
        try:
            value = parse(line, as_written=as_written)
            yield number, value if as_written else _record(value)
        except InvalidInput as error:
            refusal = FileLine(source.name, number).located(error)
            if line.startswith("[") or line.strip() == "{":
                hint = "JSON Lines has one object on each line.", Option("format", "json", "for a list")
                raise refusal.followed_by(*hint) from None
            source.refuse_row(refusal)


def json_array(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each record with its number, from a list that is the whole file or is under one of its keys."""
    number, characters_left = 1, source.longest_row
    faults: list[InvalidInput] = []

    def chunks() -> Generator[bytes]:
        nonlocal characters_left
        with source.text() as text:
            while chunk := text.read(1 << 16):
                if (characters_left := characters_left - len(chunk)) < 0:
                    raise source.too_long(f"record {number}")
                yield chunk.encode()

    with closing(_events(chunks())) as events:
        try:
            for record in _records(source, events, faults):
                if faults or not isinstance(record, dict):
                    fault = faults[0] if faults else InvalidInput(_NO_RECORD)
                    source.refuse_row(fault.at(f"{source.name}, record {number}"))
                    faults.clear()
                else:
                    yield number, record
                number, characters_left = number + 1, source.longest_row
        except _Malformed as error:
            raise InvalidInput(f"{source.name}, record {number}: {error.problem}", *error.remedies) from None
        except RecursionError:
            raise LimitExceeded(f"{source.name}, record {number}: This is nested too deeply.") from None


def _events(chunks: Generator[bytes]) -> Generator[tuple[str, Any]]:
    import ijson

    events = ijson.sendable_list()
    # ijson's C parser is faster, but turns half a surrogate pair into "?" and raises SystemError on a huge integer.
    parser = ijson.get_backend("python").basic_parse_coro(events)
    try:
        for chunk in chunks:
            parser.send(chunk)
            yield from events
            events.clear()
        parser.close()
        yield from events
    except (ijson.JSONError, json.JSONDecodeError) as error:
        yield from events
        raise _Malformed(f"This is not valid JSON ({error!s:.80}).", *_ADVICE) from None
    finally:
        chunks.close()
        with suppress(ijson.JSONError, ValueError):  # an unfinished parser would raise when it is garbage-collected
            parser.close()


def _records(source: Source, events: _Events, faults: list[InvalidInput]) -> Iterator[Any]:
    start, _ = next(events)
    if start == "start_array":
        yield from _items(events, faults)
    elif start == "start_map":
        yield from _wrapped_records(source, events, faults)
    else:
        raise _Malformed("The file has no list of records.", *_ADVICE)
    next(events, None)  # raises if any text follows the list


def _wrapped_records(source: Source, events: _Events, faults: list[InvalidInput]) -> Iterator[Any]:
    """Yield the records of the one key that holds a list of objects, and note the other keys."""
    found, has_list = None, False
    for event, key in events:
        if event == "end_map":
            break
        if (start := next(events))[0] != "start_array":
            _value(events, faults, *start)
        elif (first := next(items := _items(events, faults), events)) is events:  # the list is empty
            has_list = True
        elif isinstance(first, dict):
            if found is not None:
                raise _Malformed(f"Both {found!r:.60} and {key!r:.60} hold records. Put each list in its own file.")
            found = key
            yield first
            yield from items
            continue
        else:
            for _ in items:
                pass
        faults.clear()
        source.note(f"The key {key!r:.60} holds no records, and was passed over.")
    if found is None and not has_list:
        raise _Malformed("The file has no list of records.", *_ADVICE)


def _items(events: _Events, faults: list[InvalidInput]) -> Iterator[Any]:
    for event, value in events:
        if event == "end_array":
            return
        yield _value(events, faults, event, value)


def _value(events: _Events, faults: list[InvalidInput], event: str, value: Any) -> Any:
    """Build the value that starts with this event. A repeated key, which ijson would drop, goes in `faults`."""
    if event == "start_array":
        return list(_items(events, faults))
    if event != "start_map":
        return value
    pairs = []
    for event, key in events:
        if event == "end_map":
            break
        pairs.append((key, _value(events, faults, *next(events))))
    try:
        return _object(pairs)
    except InvalidInput as error:
        faults.append(error)
        return {}


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidInput(f"An object has the key {key!r:.60} twice. Remove one.")
    return fields


def _record(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidInput(_NO_RECORD)
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise InvalidInput(f"JSON has no {name}. Write null for a missing value.")


_EXACT = json.JSONDecoder(object_pairs_hook=_object, parse_float=Decimal, parse_constant=_refuse_constant)
_AS_WRITTEN = json.JSONDecoder(object_pairs_hook=tuple, parse_int=_Number, parse_float=_Number, parse_constant=_Number)
