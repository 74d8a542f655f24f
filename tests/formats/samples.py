"""Loads a folder of samples, which holds the same data as a SQLite dump, a Redis dump and a backup."""

import json
import sqlite3
from contextlib import closing, contextmanager

import pytest

from flow_memory import Memory
from flow_memory.admin.restore import restore
from tests.servers import RedisServer

SOURCES = ["sqlite", "redis", "backup", pytest.param("backup in postgres", marks=pytest.mark.slow)]


@contextmanager
def loaded(folder, source, tmp_path, request):
    """Gives the URL of a new store that holds the sample."""
    url = f"sqlite:///{tmp_path}/memory.db"
    if source == "redis":
        with RedisServer(tmp_path) as server:
            for line in (folder / "redis.jsonl").read_text().splitlines():
                server.client.execute_command(*(part.encode("latin-1") for part in json.loads(line)))
            yield server.url
        return
    if source == "backup in postgres":
        url = request.getfixturevalue("postgres_server").database(pgvector=False)
    if source == "sqlite":
        with closing(sqlite3.connect(tmp_path / "memory.db")) as connection:
            connection.executescript((folder / "sqlite.sql").read_text("utf-8"))
    else:
        restore(Memory(url), folder / "backup.jsonl", lambda *_: None)
    yield url
