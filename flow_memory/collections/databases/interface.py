"""What collections need of a database."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import sqlalchemy as sa

from flow_memory.errors import StoreUnavailable

if TYPE_CHECKING:
    from flow_memory.collections.tables import Tables

T = TypeVar("T")
Expression = sa.ColumnElement[Any]


class Sql(Protocol):
    """Each gives the same answers in both databases. `steps` are keys that lead into a JSON column."""

    has_decimals: bool
    text: sa.Text
    """The type whose order is that of the code points."""
    row_id: sa.types.TypeEngine[int]

    def among(self, column: Expression, ids: Sequence[int]) -> Expression: ...

    def position(self, part: str, text: Expression) -> Expression:
        """Where `part` first stands in the text: from 1, and 0 for nowhere."""

    def folded_for(self, part: str, text: Expression) -> Expression:
        """The text as `values.folded` gives it, at least where that bears on finding `part` in it."""

    def bytes_in(self, text: Expression) -> Expression: ...

    def exact_sum(self, number: Expression) -> Expression:
        """As text. A float counts as the shortest decimal that reads back as it."""

    def json_value(self, column: Expression, steps: Sequence[str], kind: type) -> Expression:
        """The value if it is of that kind (str, bool, or float for any number), and otherwise NULL."""

    def json_number(self, number: float) -> Expression:
        """To compare with a `json_value`."""

    def json_exists(self, column: Expression, steps: Sequence[str]) -> Expression:
        """JSON's null counts as missing."""

    def json_equals(self, column: Expression, steps: Sequence[str], value: Any) -> Expression: ...

    def json_has_item(self, column: Expression, steps: Sequence[str], item: Any) -> Expression: ...

    def holding(self, tables: "Tables", terms: Sequence[str]) -> sa.Select[Any]:
        """The rows, as `row`, whose words have all of these."""

    def words_index(self, tables: "Tables") -> list[str]:
        """The statements that create it."""

    def index_words(self, connection: sa.Connection, tables: "Tables", rows: Sequence[int]) -> None:
        """Called when these have been inserted."""

    def add_link(self, table: str, column: str, kind: str, reference: str) -> list[str]:
        """The statements that make a column with no index a foreign key. The arguments are SQL."""

    def drop_table(self, name: str) -> str:
        """The statement, which passes over a table that is missing, and over links from others that go too."""

    def index_orders(self, column: str, key: str) -> list[str]:
        """The columns of the indexes that serve both directions of an order, with missing values last."""


class Database(Protocol):
    location: str
    """The URL, without its password or options."""
    sql: Sql
    resends: bool
    """Whether a write is run again when its commit was not answered. It must then recognise itself."""
    has_pgvector: bool
    """Known once a transaction has begun."""

    def transact(self, work: Callable[[sa.Connection], T], *, writes: bool, timeout: float) -> T:
        """Runs `work`, maybe more than once, in a transaction. One that only reads sees one instant."""

    def allow(self, connection: sa.Connection, seconds: float) -> None:
        """Gives each of this transaction's further statements so long."""

    def analyze(self, connection: sa.Connection, table: sa.Table) -> None:
        """Called when much of the table has changed."""

    def inspect(self, timeout: float) -> dict[str, str]: ...

    def close(self) -> None: ...


def unavailable(location: str, cause: str) -> StoreUnavailable:
    return StoreUnavailable(f"Cannot use the collections at {location}: {cause}")
