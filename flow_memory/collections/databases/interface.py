"""What collections need from a database: its transactions, and the SQL that differs between databases."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa

from flow_memory.errors import StoreUnavailable

T = TypeVar("T")
Expression = sa.ColumnElement[Any]

READ_CATALOG = "SELECT version, revision FROM _catalog"


class Sql(Protocol):
    """Builds SQL that gives the same results in both databases. `steps` is a path of keys into a JSON column."""

    has_decimals: bool
    text: sa.Text
    """The text type that sorts by code point, whatever the locale."""
    row_id: sa.types.TypeEngine[int]

    def among(self, column: Expression, ids: Sequence[int]) -> Expression: ...

    def position(self, part: str, text: Expression) -> Expression:
        """Return the position of the first `part` in the text, counting from 1, or 0 if there is none."""

    def folded_for(self, part: str, text: Expression) -> Expression:
        """Fold case as `values.folded` does, at least for the characters that could match `part`."""

    def bytes_in(self, text: Expression) -> Expression: ...

    def exact_sum(self, number: Expression) -> Expression:
        """Sum without rounding, and return text. A float counts as its shortest decimal form."""

    def start_of(self, period: str, moment: Expression) -> Expression:
        """Return the first date of the "day", "week" (from Monday), "month" or "year" of a date, or a time in UTC."""

    def json_value(self, column: Expression, steps: Sequence[str], kind: type) -> Expression:
        """Return the value if it has this type (str, bool, or float for any number), and otherwise NULL.

        Numbers compare exactly, and a float counts as its shortest decimal form. `values.number_from` reads one.
        """

    def json_text(self, column: Expression) -> Expression:
        """Return the JSON as text in which letters are not escaped."""

    def json_number(self, number: float) -> Expression:
        """Return a literal that can be compared with a numeric `json_value`."""

    def json_exists(self, column: Expression, steps: Sequence[str]) -> Expression:
        """Test whether the path has a value. JSON's null counts as missing."""

    def json_equals(self, column: Expression, steps: Sequence[str], value: Any) -> Expression: ...

    def json_has_item(self, column: Expression, steps: Sequence[str], item: Any) -> Expression: ...

    def rows_with_terms(self, words: sa.Table, terms: Sequence[str]) -> sa.Select[Any]:
        """Select, as `row`, the ids of the rows of `words` that contain all of the terms."""

    def words_index(self, words: sa.Table) -> list[str]:
        """Return the statements that create the full-text index of `words`."""

    def index_words(self, connection: sa.Connection, words: sa.Table, rows: Sequence[int]) -> None:
        """Add newly inserted rows of `words` to the full-text index."""

    def purge_words(self, connection: sa.Connection, words: sa.Table) -> None:
        """Rewrite the full-text index without the terms of deleted rows."""

    def add_link(self, table: str, column: str, kind: str, reference: str) -> list[str]:
        """Return the statements that make an unindexed column a foreign key. The arguments are SQL fragments."""

    def drop_table(self, name: str) -> str:
        """Return a statement that drops the table if it exists, even if others refer to it."""

    def index_orders(self, column: str, key: str) -> list[str]:
        """Return the column lists of the indexes needed to sort in both directions with missing values last."""

    def lock(self, name: str, *, is_shared: bool) -> Expression:
        """Wait for the lock of this name, and hold it until the transaction ends."""

    def try_lock(self, name: str) -> Expression:
        """Take the lock of this name if it is free, and return whether this transaction has it."""


class Database(Protocol):
    location: str
    """The URL, without its password or options."""
    sql: Sql
    resends: bool
    """Whether `transact` repeats a write whose commit got no answer. Such writes need receipts, to apply only once."""
    has_pgvector: bool
    """Whether pgvector can be used. This is known only after the first transaction has begun."""

    def transact(self, work: Callable[[sa.Connection], T], *, writes: bool, timeout: float) -> T:
        """Call `work` in a transaction, and again if that must be retried. A read sees one consistent snapshot."""

    def read_catalog(self, connection: sa.Connection) -> Sequence[Any]:
        """Return the catalog's format version and its revision."""

    def hold(self, connection: sa.Connection, tables: Sequence[str]) -> None:
        """Keep a read's tables from being dropped. If they have been since its snapshot, begin the read again."""

    def rows_by_key(
        self, revision: str, key: sa.Column[Any], keys: Sequence[Any], timeout: float
    ) -> list[Sequence[Any]] | None:
        """Read rows in one round trip, or return None to have them read in a transaction.

        That is the answer if the catalog is no longer at this revision.
        """

    def expect_large_write(self) -> None:
        """Called in a write that may fill the disk, so that its space can be freed if it does."""

    def may_have_tables(self, timeout: float) -> bool:
        """False if the database was never used for collections. Unlike a transaction, this does not set it up."""

    def scrub(self, timeout: float) -> None:
        """Take deleted data out of the database's files. Call it outside a transaction."""

    def check_links(self, connection: sa.Connection) -> None:
        """Do now the slow checks that the commit would do, so that a lock taken after them is held only briefly."""

    def allow(self, connection: sa.Connection, seconds: float) -> None:
        """Set the timeout for each remaining statement of this transaction."""

    def analyze(self, connection: sa.Connection, table: sa.Table) -> None:
        """Update the query planner's statistics, after much of the table has changed."""

    def inspect(self, timeout: float) -> dict[str, str]: ...

    def close(self) -> None: ...


def unavailable(location: str, cause: str) -> StoreUnavailable:
    return StoreUnavailable(f"Cannot use the collections at {location}: {cause}")
