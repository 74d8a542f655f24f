"""The objects of a JSON or JSON Lines file, one at a time. A number with a fraction comes as a Decimal."""

import json
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from decimal import Decimal
from typing import Any, NoReturn

from flow_memory.errors import InvalidInput, LimitExceeded
from flow_memory.files.sources import Lines, Source

Objects = Iterator[tuple[int, dict[str, Any]]]
_Events = Iterator[tuple[str, Any]]

_SHAPE = 'Save the records as a list of objects, such as [{"id": 1}], or pass format="jsonl" for one on each line.'


class _Malformed(InvalidInput):
    """Its message does not give the place yet."""


def parse_exactly(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except InvalidInput:
        raise
    except json.JSONDecodeError as error:
        raise InvalidInput(f"This is not valid JSON. {error.msg}: character {error.pos + 1}.") from None
    except (ValueError, ArithmeticError, RecursionError):
        raise LimitExceeded("This JSON is nested too deeply, or has a number that is too long.") from None


def json_lines(source: Source) -> Objects:
    lines = Lines(source)
    for number, line in enumerate(lines, 1):
        lines.start_row()
        # Files that were joined have a byte order mark at the start of each part.
        if not (line := line.lstrip("\ufeff")).strip():
            continue
        try:
            yield number, _record(parse_exactly(line))
        except InvalidInput as error:
            is_spread = line.startswith("[") or line.strip() == "{"
            hint = " JSON Lines has a whole object on each line. For a list, pass format='json'." if is_spread else ""
            raise type(error)(f"{source.name}, line {number}: {error}{hint}") from None


def json_array(source: Source) -> Objects:
    number, room = 1, source.longest_row

    def chunks() -> Generator[bytes]:
        nonlocal room
        with source.text() as text:
            while chunk := text.read(1 << 16):
                if (room := room - len(chunk)) < 0:
                    raise source.too_long(f"record {number}")
                yield chunk.encode()

    with closing(_events(chunks())) as events:
        try:
            for record in _records(source, events):
                yield number, _record(record)
                number, room = number + 1, source.longest_row
        except _Malformed as error:
            raise InvalidInput(f"{source.name}, record {number}: {error}") from None
        except RecursionError:
            raise LimitExceeded(f"{source.name}, record {number}: This is nested too deeply.") from None


def _events(chunks: Generator[bytes]) -> Generator[tuple[str, Any]]:
    import ijson

    events = ijson.sendable_list()
    # The one in C is faster, but turns half a surrogate pair into "?", and raises SystemError on a huge integer.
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
        raise _Malformed(f"This is not valid JSON ({error!s:.80}). {_SHAPE}") from None
    finally:
        chunks.close()
        with suppress(ijson.JSONError):  # a parser that is left midway complains when it is collected
            parser.close()


def _records(source: Source, events: _Events) -> Iterator[Any]:
    start, _ = next(events)
    if start == "start_array":
        yield from _items(events)
    elif start == "start_map":
        yield from _wrapped_records(source, events)
    else:
        raise _Malformed(f"The file has no list of records. {_SHAPE}")
    next(events, None)  # fails on anything that follows


def _wrapped_records(source: Source, events: _Events) -> Iterator[Any]:
    found, has_list = None, False
    for event, key in events:
        if event == "end_map":
            break
        if (start := next(events))[0] != "start_array":
            _value(events, *start)
        elif (first := next(items := _items(events), events)) is events:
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
        source.note(f"The key {key!r:.60} holds no records, and was passed over.")
    if found is None and not has_list:
        raise _Malformed(f"The file has no list of records. {_SHAPE}")


def _items(events: _Events) -> Iterator[Any]:
    for event, value in events:
        if event == "end_array":
            return
        yield _value(events, event, value)


def _value(events: _Events, event: str, value: Any) -> Any:
    """ijson's own builder keeps the last of two equal keys, without a word."""
    if event == "start_array":
        return list(_items(events))
    if event != "start_map":
        return value
    pairs = []
    for event, key in events:
        if event == "end_map":
            break
        pairs.append((key, _value(events, *next(events))))
    return _object(pairs)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(whole := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise _Malformed(f"An object has the key {key!r:.60} twice. Remove one.")
    return whole


def _record(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _Malformed('A record is an object, such as {"id": 1}, and this is not one.')
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise InvalidInput(f"JSON has no {name}. Write null for a missing value.")


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=Decimal, parse_constant=_refuse_constant)
