"""Streams a whole project into a file."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from flow_memory.admin.archive import ENTRY_START, SIGNATURE, Writer, project_of
from flow_memory.admin.reading import Reader
from flow_memory.engine.plans import Bound, follow, list_namespaces
from flow_memory.errors import InvalidInput

Progress = Callable[[int, int], None]
"""Called with how much is done, and how much there is."""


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
                for piece in Reader(memory, namespace, path.parent, partial(progress, done, len(namespaces))).pieces():
                    writer.write(piece)
                    keys += not piece.continued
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
