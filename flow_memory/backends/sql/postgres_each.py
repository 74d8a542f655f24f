"""Answers `ReadEach` on PostgreSQL in three round trips, however many namespaces it names."""

import json
from collections import defaultdict
from typing import Any

from flow_memory.backends.interface import LIST, ReadEach
from flow_memory.backends.sql.postgres_rows import PostgresRows, Send, keys_json, wanted_by
from flow_memory.backends.sql.requests import answer
from flow_memory.backends.sql.rows import Entry

_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_LOAD = """
    SELECT path, loaded.* FROM json_array_elements_text(%s::json) AS path,
    LATERAL flow_memory._store_load_1(path, %s, NULL) AS loaded"""
_NEWEST = """
    SELECT id::bigint, newest.value FROM json_array_elements_text(%s::json) AS id, LATERAL (
        SELECT position, value FROM flow_memory._store_items WHERE entry = id::bigint ORDER BY position DESC LIMIT %s
    ) AS newest ORDER BY position DESC"""


class _LoadedRows(PostgresRows):
    newest: dict[int, list[Any]]
    """By the id of a list, its last items, from the end."""

    def items(self, entry: Entry, columns: str, count: int, **where: Any) -> Any:
        """`range` reads from the start only if the last items are the whole list."""
        return self.newest[entry.id][:count][:: 1 if where["from_end"] else -1]


def read_each(send: Send, request: ReadEach) -> list[Any]:
    each, wanted = [_LoadedRows(send, namespace) for namespace in request.namespaces], wanted_by(request.commands)
    loaded, newest = defaultdict(list), defaultdict(list)
    for path, *row in send([(_BEGIN, ()), (_LOAD, (json.dumps([rows.path for rows in each]), keys_json(wanted)))]):
        loaded[path].append(row)
    lists = [row[2] for found in loaded.values() for row in found if row[0] == "entry" and row[4] == LIST]
    most = max((-int(command.args[0]) for command in request.commands if command.op == "range"), default=0)
    for entry_id, value in send([(_NEWEST, (json.dumps(lists), most))]):
        newest[entry_id].append((value,))
    send([("COMMIT", ())])
    for rows in each:
        rows.keep_loaded(wanted, loaded[rows.path])
        rows.newest = newest
    return [answer(rows, request) for rows in each]
