"""Restores a backup file into a project."""

import time
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any, NamedTuple, cast

from flow_memory.admin.archive import Piece, read_lines
from flow_memory.aliases import Progress
from flow_memory.backends.interface import KEEP_EXPIRY, LIST, NO_EXPIRY, Clear, Command, Execute, Namespace
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, follow, list_namespaces
from flow_memory.errors import Conflict, InvalidInput, LimitExceeded
from flow_memory.facts.layout import AGENT_KIND, USER_KIND, partition_of
from flow_memory.memory import Memory
from flow_memory.store.scopes import scope_namespace

_ITEMS_AT_ONCE, _BYTES_AT_ONCE = 5000, 4 << 20
_CHANGES = partition_of(None).changes.removesuffix("user")


class Restored(NamedTuple):
    keys: int
    expired: int
    """How many keys were left out because they have expired since the backup."""
    records: int


def restore(
    memory: Memory, path: Path, progress: Progress, *, replace: bool = False, only: str | None = None
) -> Restored:
    """Check the whole file, then write its contents. `only` limits that to the "store" or the "collections".

    If a scope, thread, user or collection in the file already has data, raise `Conflict`, or with `replace` empty it.
    """
    with path.open("rb") as file:
        if not file.seekable():
            raise InvalidInput(f"{path} must be a file, not a pipe: it is checked whole before anything is written.")
        size = path.stat().st_size

        def lines(done: int) -> Iterator[Piece | dict[str, Any]]:
            file.seek(0)
            for line in read_lines(file, str(path), memory._settings):
                progress(done + file.tell(), size * 2)
                if only in (None, "store" if isinstance(line, Piece) else "collections"):
                    yield line

        wanted, schemas = _check(memory, lines(0), str(path))
        present = {(each.kind, *each.names) for each in follow(memory._backend, list_namespaces(memory))}
        if (clashes := sorted(wanted & present)) and not replace:
            raise Conflict(
                f"Project {memory._settings.project!r} already has data in {len(clashes):,} of the backup's scopes, "
                f"threads or users, such as {' '.join(clashes[0])}. Pass --replace, or restore into another project."
            )
        records = 0
        if schemas:  # collections go first: they may be refused, and then nothing has been written
            from flow_memory.collections.dump import load

            def record_lines() -> Iterator[dict[str, Any]]:
                return (line for line in lines(size) if isinstance(line, dict) and "record" in line)

            records = load(memory._collections, schemas, record_lines, replace)
        for names in clashes:
            memory._backend.perform(Clear(_namespace(memory, names)))
        loader = _Loader(memory)
        store_lines = takewhile(lambda line: isinstance(line, Piece), lines(size))
        for names, pieces in groupby(cast(Iterator[Piece], store_lines), lambda piece: piece.namespace):
            loader.load(_namespace(memory, names), pieces)
    if schemas:
        from flow_memory.collections.dump import embed_all

        embed_all(memory._collections, schemas, progress)
    return Restored(loader.restored, loader.expired, records)


def _check(
    memory: Bound, lines: Iterable[Piece | dict[str, Any]], name: str
) -> tuple[set[tuple[str, ...]], list[dict[str, Any]]]:
    """Check that no key is too long for this store. Return the file's namespaces, and its collections' schema lines."""
    namespaces, schemas = set(), []
    length = longest = 0
    for line in lines:
        if isinstance(line, Piece):
            namespaces.add(line.namespace)
            length = len(line.items) + (length if line.continued else 0)
            longest = max(longest, length)
        elif "schema" in line:
            schemas.append(line)
    if longest > memory._settings.max_items:
        raise LimitExceeded(f"{name} has a key of {longest:,} items. Raise FLOW_MEMORY_MAX_ITEMS to that.")
    return namespaces, schemas


def _namespace(memory: Bound, names: tuple[str, ...]) -> Namespace:
    if names[0] == "run":
        return scope_namespace(memory._settings, *names)
    return Namespace(memory._settings.project, names[0], names[1:])


class _Loader:
    def __init__(self, memory: Bound) -> None:
        self._memory = memory
        self.restored = self.expired = 0

    def load(self, namespace: Namespace, pieces: Iterable[Piece]) -> None:
        batch: list[Command] = []
        # The facts' change lists are written last, since a reader that finds one assumes that all facts are there.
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
                self._memory._backend.perform(Execute(namespace, batch))
                batch, items, size = [], 0, 0
        if batch or last:
            self._memory._backend.perform(Execute(namespace, batch + last))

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
