"""Streams a whole project into a file."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from flow_memory.admin.archive import ENTRY_START, SIGNATURE, Piece, Writer, project_of
from flow_memory.backends.interface import LIST, VALUE, Command, Namespace, Run
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, follow, list_namespaces
from flow_memory.errors import Conflict, InvalidInput

Progress = Callable[[int, int], None]
"""Called with how much is done, and how much there is."""

_PAGE = 1000
_ITEMS_AT_ONCE = 50_000
_BYTES_OF_AN_ITEM = 250


def backup(memory: Bound, path: Path, progress: Progress) -> int:
    """Gives the number of keys. The file appears only when it is whole, and only its owner can read it."""
    namespaces = follow(memory._backend, list_namespaces(memory))
    _refuse_to_overwrite(path, memory, is_empty=not namespaces)
    keys = 0
    descriptor, unfinished = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            writer = Writer(file, memory._settings.project)
            for done, namespace in enumerate(namespaces):
                for piece in _Reader(memory, namespace).pieces():
                    writer.write(piece)
                    keys += not piece.continued
                    progress(done, len(namespaces))
            writer.seal()
            file.flush()
            os.fsync(descriptor)
        os.replace(unfinished, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(unfinished)
    progress(len(namespaces), len(namespaces))
    return keys


def _refuse_to_overwrite(path: Path, memory: Bound, *, is_empty: bool) -> None:
    """A mistyped project, or a URL that is not set where the backup is scheduled, must not cost the last good one."""
    if not path.parent.is_dir():
        raise InvalidInput(f"There is no folder {path.parent}. Create it, or choose another path.")
    if not path.exists():
        return
    header, has_keys = None, False
    if path.is_file():
        with path.open("rb") as file:
            header, has_keys = file.readline(1 << 16), file.read(len(ENTRY_START)) == ENTRY_START
    if header is None or (header and not header.startswith(SIGNATURE)):
        raise InvalidInput(f"{path} exists and is not a backup. Choose another name.")
    project = memory._settings.project
    if (other := project_of(header)) not in (None, project):
        raise InvalidInput(f"{path} is a backup of project {other!r}, not of {project!r}. Choose another name.")
    if is_empty and has_keys:
        raise InvalidInput(
            f"Project {project!r} is empty in {memory._backend.location}, and the backup in {path} is not. "
            "Check the store's URL, or choose another name."
        )


class _Reader:
    """Reads as many keys at one instant as it can, so that a thread or a user's facts agree with themselves."""

    def __init__(self, memory: Bound, namespace: Namespace) -> None:
        self._backend = memory._backend
        self._namespace = namespace
        self._names = (namespace.kind, *namespace.names)

    def _run(self, *sent: Command) -> list[Any]:
        return list(self._backend.perform(Run(self._namespace, sent))) if sent else []

    def pieces(self) -> Iterator[Piece]:
        after = b""
        while True:
            ((after, page),) = self._run(commands.keys("", after.decode(), _PAGE))
            keys = [key.decode() for key in page]
            together: list[str] = []
            load = 0
            for key, stat in zip(keys, self._run(*map(commands.stat, keys)), strict=True):
                weight = 0 if not stat else stat[1] // _BYTES_OF_AN_ITEM if stat[0] == VALUE else stat[1]
                if weight > _ITEMS_AT_ONCE and stat[0] != VALUE:
                    yield from self._in_pages(key, stat)
                    continue
                if load + weight > _ITEMS_AT_ONCE:
                    yield from self._whole(together)
                    together, load = [], 0
                together.append(key)
                load += weight
            yield from self._whole(together)
            if not after:
                return

    def _whole(self, keys: list[str]) -> Iterator[Piece]:
        replies = self._run(*map(commands.stat, keys), *map(commands.read, keys))
        for key, stat, contents in zip(keys, replies, replies[len(keys) :], strict=False):
            if contents:
                yield Piece(self._names, key, contents[0], _expiry(stat), contents[1], contents[2], stamp=stat[3])

    def _in_pages(self, key: str, stat: list[Any]) -> Iterator[Piece]:
        pages = self._list_pages(key, stat[1]) if stat[0] == LIST else self._dictionary_pages(key)
        expiry = _expiry(stat)
        for number, (items, names) in enumerate(pages):
            if items or not number:
                yield Piece(self._names, key, stat[0], expiry, items, names, continued=number > 0, stamp=stat[3])

    def _list_pages(self, key: str, length: int) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """Each page starts with the last item of the one before, which shows whether the list has shifted."""
        last: list[bytes] = []
        for start in range(0, length, _PAGE):
            (items,) = self._run(commands.range_(key, start - len(last), min(start + _PAGE, length) - 1))
            if items[: len(last)] != last:
                raise Conflict(
                    f"Items left the long list {key!r} in {self._namespace.path} while it was being read. "
                    "Run the backup again, with its consumers paused."
                )
            yield items[len(last) :], []
            last = items[-1:]

    def _dictionary_pages(self, key: str) -> Iterator[tuple[list[bytes], list[bytes]]]:
        cursor = 0
        while True:
            ((cursor, items, names),) = self._run(commands.scan(key, cursor, _PAGE))
            yield items, names
            if not cursor:
                return


def _expiry(stat: list[Any]) -> int | None:
    return None if stat[2] < 0 else time.time_ns() // 1_000_000 + int(stat[2])
