"""The requests that span namespaces, on PostgreSQL. Each is one statement."""

from collections import defaultdict
from typing import Any

from flow_memory.backends.interface import OWNED_KIND, OWNER_ENTRY, OWNER_ITEM, ListOwned, Namespace, ReadEach, path_of
from flow_memory.backends.sql.postgres_loading import keys_json, to_json, wanted_by
from flow_memory.backends.sql.postgres_rows import INDEXED_CHARACTERS, PostgresRows, Send, translated
from flow_memory.backends.sql.requests import answer
from flow_memory.backends.sql.rows import SCRUBBED_ROWS, within


def read_each(send: Send, request: ReadEach) -> list[Any]:
    query = """
        SELECT path, loaded.* FROM json_array_elements_text(%s::json) AS path,
        LATERAL flow_memory._store_load_1(path, %s, NULL) AS loaded"""
    each, wanted = [PostgresRows(send, namespace) for namespace in request.namespaces], wanted_by(request.commands)
    loaded = defaultdict(list)
    for path, *row in send([(query, (to_json([rows.path for rows in each]), keys_json(wanted)))]):
        loaded[path].append(row)
    for rows in each:
        rows.keep_loaded(wanted, loaded[rows.path])
    return [answer(rows, request) for rows in each]


def namespaces(send: Send, start: tuple[str, ...]) -> list[Namespace]:
    """The query steps from one namespace to the next, and does not read all of their entries."""
    first = path_of(*start)[:INDEXED_CHARACTERS]
    query = """
        WITH RECURSIVE n (path) AS (
            SELECT min(namespace) FROM entries WHERE namespace >= ? AND namespace < ? UNION ALL
            SELECT (SELECT min(namespace) FROM entries WHERE namespace > path AND namespace < ?)
            FROM n WHERE path IS NOT NULL)
        SELECT coalesce(long_path, path) FROM n, LATERAL (
            SELECT long_path FROM entries WHERE namespace = path
            AND (expiry IS NULL OR expiry > extract(epoch FROM statement_timestamp()) * 1000)
            ORDER BY key LIMIT 1) AS e"""
    return within(start, send([(translated(query), (first, first + ";", first + ";"))]))


def owned(send: Send, request: ListOwned) -> list[Namespace]:
    query = f"""
        SELECT path FROM items, LATERAL (
            SELECT coalesce(long_path, namespace) AS path FROM entries WHERE id = entry AND key = ?
            AND (expiry IS NULL OR expiry > extract(epoch FROM statement_timestamp()) * 1000) LIMIT 1) AS e
        WHERE name = '{OWNER_ITEM}' AND digest = ?"""
    found = send([(translated(query), (OWNER_ENTRY.encode(), request.owner))])
    return within((request.project, OWNED_KIND), found)


def delete_expired(send: Send) -> Any:
    """Delete some expired entries, and return how many.

    It takes their namespaces' locks, since a write under way may have seen them live. The query computes the same
    number as `PostgresRows.lock_number`.
    """
    query = """
        WITH due AS MATERIALIZED (
            SELECT id, namespace FROM entries
            WHERE expiry <= (extract(epoch FROM statement_timestamp()) * 1000)::bigint
            ORDER BY expiry LIMIT ? FOR UPDATE SKIP LOCKED),
        gone AS (
            DELETE FROM entries WHERE id = ANY (ARRAY(SELECT id FROM due WHERE pg_try_advisory_xact_lock(
                ('x' || encode(sha256(convert_to(namespace, 'UTF8')), 'hex'))::bit(64)::bigint))) RETURNING id),
        emptied AS (DELETE FROM items WHERE entry = ANY (ARRAY(SELECT id FROM gone)))
        SELECT count(*) FROM gone"""
    return send([(translated(query), (SCRUBBED_ROWS,))])[0][0]
