"""Writes a whole project to a backup file."""

import os
import tempfile
from functools import partial
from pathlib import Path

from flow_memory.admin import sign_ins
from flow_memory.admin.archive import ENTRY_STARTS, SIGNATURE, Writer, project_of
from flow_memory.admin.snapshot import Snapshot
from flow_memory.aliases import Progress
from flow_memory.engine.plans import follow, list_namespaces
from flow_memory.errors import InvalidInput
from flow_memory.memory import Memory


def backup(memory: Memory, path: Path, progress: Progress) -> tuple[int, int]:
    """Return the numbers of keys and records. The file appears only once complete, and only its owner can read it."""
    namespaces = [each for each in follow(memory._backend, list_namespaces(memory)) if each.kind != sign_ins.KIND]
    has_collections = memory.has_collections and bool(memory.collections())
    _refuse_to_overwrite(path, memory, is_empty=not (namespaces or has_collections))
    keys = records = 0
    descriptor, unfinished = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            writer = Writer(file, memory.project, has_collections=has_collections)
            for done, namespace in enumerate(namespaces):
                tick = partial(progress, done, len(namespaces))
                for piece in Snapshot(memory, namespace, path.parent, tick).pieces():
                    writer.write(piece)
                    keys += not piece.continued
            if has_collections:
                from flow_memory.collections.dump import dump

                records = dump(memory._collections, writer.line)
            writer.seal()
            file.flush()
            os.fsync(descriptor)
        os.replace(unfinished, path)
    finally:
        Path(unfinished).unlink(missing_ok=True)
    progress(len(namespaces), len(namespaces))
    return keys, records


def _refuse_to_overwrite(path: Path, memory: Memory, *, is_empty: bool) -> None:
    """Protect the last good backup from a mistyped project, or from a scheduled job that lacks the store's URL."""
    if not path.parent.is_dir():
        raise InvalidInput(f"There is no folder {path.parent}. Create it, or choose another path.")
    if not path.exists():
        return
    header, has_keys = None, False
    if path.is_file():
        with path.open("rb") as file:
            header, has_keys = file.readline(1 << 16), file.read(20).startswith(ENTRY_STARTS)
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
    if not memory.has_collections and b'"version":1,' not in header[:60] and has_keys:
        raise InvalidInput(
            f"The backup in {path} has collections, and FLOW_MEMORY_COLLECTIONS_URL is not set. "
            "Set it, or choose another name."
        )
