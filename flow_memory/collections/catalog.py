"""The tables that all collections in a database share. docs/reference/stored-format.md describes them."""

import sqlalchemy as sa
from sqlalchemy.schema import CreateIndex, CreateTable

FORMAT_VERSION = 1

_metadata = sa.MetaData()

CATALOG = sa.Table(
    "_catalog",
    _metadata,
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("revision", sa.Text, nullable=False),
)
COLLECTIONS = sa.Table(
    "_collections",
    _metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("table_name", sa.Text, nullable=False),
    sa.Column("definition", sa.Text, nullable=False),
    sa.Column("changes", sa.BigInteger, nullable=False),
    sa.Column("last_key", sa.BigInteger, nullable=False),
)
RECEIPTS = sa.Table(
    "_receipts",
    _metadata,
    sa.Column("collection", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("expiry", sa.BigInteger, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("reply", sa.Text, nullable=False),
    sa.Index("_receipts_by_expiry", "collection", "expiry"),
)
SIGNS = sa.Table(
    "_signs",
    _metadata,
    sa.Column("collection", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("change", sa.BigInteger, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)


def catalog_statements(dialect: sa.Dialect) -> list[str]:
    tables = _metadata.sorted_tables
    created: list[sa.ClauseElement] = [
        *map(CreateTable, tables),
        *(CreateIndex(index) for table in tables for index in table.indexes),
    ]
    return [
        *(str(each.compile(dialect=dialect)) for each in created),
        f"INSERT INTO _catalog VALUES ({FORMAT_VERSION}, '')",
    ]
