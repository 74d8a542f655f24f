"""Streams a backup into a project."""

import time
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

from flow_memory.admin.archive import Piece, read_pieces
from flow_memory.admin.backup import Progress
from flow_memory.backends.interface import KEEP_EXPIRY, LIST, NO_EXPIRY, Clear, Command, Namespace, Run
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, follow, list_namespaces
from flow_memory.errors import Conflict, InvalidInput, LimitExceeded
from flow_memory.facts.layout import AGENT_KIND, USER_KIND, partition_of
from flow_memory.store.scopes import scope_namespace

_ITEMS_AT_ONCE, _BYTES_AT_ONCE = 5000, 4 << 20
_CHANGES = partition_of(None).changes.removesuffix("user")


def restore(memory: Bound, path: Path, progress: Progress, *, replace: bool = False) -> tuple[int, int]:
    """Check the whole file, then write it. Gives the keys restored, and those that had expired since.

    A scope, thread or user that is in the file and has data already is refused, or with `replace` emptied.
    """
    with path.open("rb") as file:
        if not file.seekable():
            raise InvalidInput(f"{path} must be a file, not a pipe: it is checked whole before anything is written.")
        size = path.stat().st_size
        wanted = _check(memory, file, str(path), lambda: progress(file.tell(), size * 2))
        present = {(each.kind, *each.names) for each in follow(memory._backend, list_namespaces(memory))}
        if (clashes := sorted(wanted & present)) and not replace:
            raise Conflict(
                f"Project {memory._settings.project!r} already has data in {len(clashes):,} of the backup's scopes, "
                f"threads or users, such as {' '.join(clashes[0])}. Pass --replace, or restore into another project."
            )
        for names in clashes:
            memory._backend.perform(Clear(_namespace(memory, names)))
        file.seek(0)
        loader = _Loader(memory)
        for names, pieces in groupby(read_pieces(file, str(path), memory._settings), lambda piece: piece.namespace):
            for _ in loader.load(_namespace(memory, names), pieces):
                progress(size + file.tell(), size * 2)
    return loader.restored, loader.expired


def _check(memory: Bound, file: BinaryIO, name: str, report: Callable[[], None]) -> set[tuple[str, ...]]:
    namespaces = set()
    length = longest = 0
    for piece in read_pieces(file, name, memory._settings):
        namespaces.add(piece.namespace)
        length = len(piece.items) + (length if piece.continued else 0)
        longest = max(longest, length)
        report()
    if longest > memory._settings.max_items:
        raise LimitExceeded(f"{name} has a key of {longest:,} items. Raise FLOW_MEMORY_MAX_ITEMS to that.")
    return namespaces


def _namespace(memory: Bound, names: tuple[str, ...]) -> Namespace:
    if names[0] == "run":
        return scope_namespace(memory._settings, *names)
    return Namespace(memory._settings.project, names[0], names[1:])


class _Loader:
    def __init__(self, memory: Bound) -> None:
        self._memory = memory
        self.restored = self.expired = 0

    def load(self, namespace: Namespace, pieces: Iterable[Piece]) -> Iterable[None]:
        """Writes in batches, and yields after each."""
        batch: list[Command] = []
        # A process takes a list of changes to mean that the facts are all there, so those go last.
        last: list[Command] = []
        items = size = 0
        for piece in pieces:
            if command := self._command(piece):
                is_last = namespace.kind in (USER_KIND, AGENT_KIND) and piece.key.startswith(_CHANGES)
                (last if is_last else batch).append(command)
                if piece.stamp:
                    batch.append(commands.restamp(piece.key, piece.stamp))
                items, size = items + len(piece.items) + 1, size + sum(map(len, piece.items))
            if batch and (items > _ITEMS_AT_ONCE or size > _BYTES_AT_ONCE):
                yield self._memory._backend.perform(Run(namespace, batch))
                batch, items, size = [], 0, 0
        yield self._memory._backend.perform(Run(namespace, batch + last)) if batch or last else None

    def _command(self, piece: Piece) -> Command | None:
        left = piece.expires_at_ms and piece.expires_at_ms - time.time_ns() // 1_000_000
        if left is not None and left <= 0:
            self.expired += not piece.continued
            return None
        items, limit = [values.stored_item(json) for json in piece.items], self._memory._settings.max_items
        if not piece.continued:
            self.restored += 1
            return commands.set_(piece.key, values.Contents(piece.kind, items, piece.names), left or NO_EXPIRY)
        if piece.kind == LIST:
            return commands.push(piece.key, items, limit, left or KEEP_EXPIRY)
        named = dict(zip(map(bytes.decode, piece.names), items, strict=True))
        return commands.set_items(piece.key, named, limit, left or KEEP_EXPIRY)
