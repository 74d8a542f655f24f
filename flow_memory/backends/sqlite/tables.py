"""The tables of the store's file."""

import sqlite3

from flow_memory.backends.sqlite.database import Layout

_SCHEMA = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY, namespace TEXT NOT NULL, key TEXT NOT NULL, kind BLOB NOT NULL,
        length INTEGER NOT NULL, expiry INTEGER, own_expiry INTEGER, value BLOB, UNIQUE (namespace, key))""",
    "CREATE INDEX entries_by_expiry ON entries (expiry) WHERE expiry IS NOT NULL",
    """CREATE TABLE items (
        entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE, position INTEGER NOT NULL,
        name BLOB, digest BLOB NOT NULL, value BLOB NOT NULL, UNIQUE (entry, position))""",
    "CREATE INDEX items_by_digest ON items (entry, digest, position) WHERE name IS NULL",
    "CREATE UNIQUE INDEX items_by_name ON items (entry, name) WHERE name IS NOT NULL",
    """CREATE TABLE receipts (
        namespace TEXT NOT NULL, id TEXT NOT NULL, expiry INTEGER NOT NULL, own_expiry INTEGER NOT NULL,
        reply BLOB NOT NULL, UNIQUE (namespace, id))""",
    "CREATE INDEX receipts_by_expiry ON receipts (expiry)",
)


def _add_stamps(connection: sqlite3.Connection) -> None:
    """Release 0.1 has no such column, and works on beside it."""
    question = "SELECT 1 FROM pragma_table_info('entries') WHERE name = 'stamp'"
    if not connection.execute(question).fetchone():
        connection.execute("BEGIN IMMEDIATE")
        if not connection.execute(question).fetchone():
            connection.execute("ALTER TABLE entries ADD COLUMN stamp BLOB")
        connection.execute("COMMIT")


STORE = Layout(b"FlMe", _SCHEMA, _add_stamps)
