"""The keyword index of a collection. Both databases store the same terms, and rank them by the same formula."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

import sqlalchemy as sa

from flow_memory.collections.filters import Allowed, allowed_by
from flow_memory.collections.schema import Record, Schema
from flow_memory.collections.session import Session
from flow_memory.collections.tables import Tables
from flow_memory.errors import LimitExceeded
from flow_memory.search import scores
from flow_memory.search.terms import pairs, phrase

# PostgreSQL's limits are 2,046 bytes for a term, and 1 MiB for a text's distinct terms.
_LONGEST_TERM = 100
_MOST_BYTES = 1_000_000

BOUNDARY = "|"
"""Marks the start and end of each field's terms, so that a whole field can be matched. No query has this term."""


def texts_of(schema: Schema, record: Record) -> list[str]:
    return [text for name in schema.search for text in _texts_in(record[name])]


def searched_text(value: object) -> str:
    """Return a field's text as search reads it. A list has an item on each line."""
    return value if type(value) is str else "\n".join(_texts_in(value))


def _texts_in(value: object) -> list[str]:
    parts = value if isinstance(value, list) else [value]
    return [text for part in parts if part is not None and (text := _text_in(part)).strip()]


def _text_in(item: object) -> str:
    inner = item.values() if isinstance(item, dict) else item if isinstance(item, list) else None
    return str(item) if inner is None else " ".join(_text_in(each) for each in inner if each is not None)


def shortened(found: Sequence[str]) -> list[str]:
    return [term[:_LONGEST_TERM] for term in found]


def spaced(found: Sequence[str]) -> str:
    """Join terms with a space around each, so that a substring search finds only whole phrases."""
    return f" {' '.join(shortened(found))} "


def index(session: Session, tables: Tables, texts: Mapping[int, list[str]], change: int, *, are_new: bool) -> None:
    """Index each row's texts, and mark them as needing a vector. Rows whose text is unchanged are left as they are."""
    words = tables.words
    digests = {row: blake2b("\0".join(its).encode(), digest_size=12).digest() for row, its in texts.items() if its}
    if not are_new:
        stored = session.execute(
            sa.select(words.c._row, words.c.digest).where(session.sql.among(words.c._row, [*texts]))
        )
        before = {each._row: each.digest for each in stored}
        stale = [row for row in before if before[row] != digests.get(row)]
        digests = {row: digest for row, digest in digests.items() if digest != before.get(row)}
        if stale:
            session.execute(words.delete().where(session.sql.among(words.c._row, stale)))
    rows = []
    for row, digest in digests.items():
        found = [term for text in texts[row] for term in (BOUNDARY, *phrase(text), BOUNDARY, *pairs(text))]
        if len(found) > 2000 and sum(len(term.encode()) for term in set(shortened(found))) > _MOST_BYTES:
            raise LimitExceeded("A record has over a million bytes of distinct words to index. Split it up.")
        rows.append({"_row": row, "length": len(found) - 2 * len(texts[row]), "digest": digest, "words": spaced(found)})
    if rows:
        session.execute(words.insert(), rows)
        session.sql.index_words(session.connection, words, list(digests))
        waiting = sa.select(words.c._row, sa.literal(""), sa.literal(change, sa.BigInteger))
        waiting = waiting.where(session.sql.among(words.c._row, list(digests)))
        session.execute(tables.vectors.insert().from_select(["_row", "model", "change"], waiting))


class Statistics(NamedTuple):
    change: int
    texts: int
    mean_length: float
    frequencies: dict[str, int]
    """The number of texts that contain each term, for the terms that have been searched for."""


def statistics(session: Session, tables: Tables, change: int, wanted: Sequence[str]) -> Statistics:
    """Return the counts for BM25. They are slow to compute, so are cached until 1% of the records have changed."""
    caches, counted = tables.caches, Allowed(None)
    if session.view and session.view.owner_in(tables.schema):  # or a score would tell which words other users have
        caches, counted = {}, allowed_by(session, tables, None)
    known: Statistics | None = caches.get("statistics")
    if not known or abs(change - known.change) > known.texts // 100 or len(known.frequencies) > 20_000:
        totals = sa.select(sa.func.count(), sa.func.sum(tables.words.c.length))
        totals = totals if counted.rows is None else totals.where(tables.words.c._row.in_(counted.rows))
        texts, length = session.execute(totals).one()
        known = caches["statistics"] = Statistics(change, texts, int(length or 0) / (texts or 1), {})
    if new := [term for term in wanted if term not in known.frequencies]:
        found = (session.sql.rows_with_terms(tables.words, [term]) for term in new)
        matches = (each.where(*counted(each.selected_columns.row)) for each in found)
        counts = (
            each.with_only_columns(sa.func.count(), maintain_column_froms=True).scalar_subquery() for each in matches
        )
        known.frequencies.update(zip(new, session.execute(sa.select(*counts)).one(), strict=True))
    return known


def best_rows(
    session: Session, tables: Tables, weights: Mapping[str, float], mean_length: float, allowed: Allowed, count: int
) -> list[int]:
    """Return the ids of the best rows by an approximate BM25, which counts each term at most once in a text."""
    if not weights:
        return []
    # Use integer weights, whose sum does not depend on the order of addition, so that both databases agree.
    whole = {term: sa.literal(round(weight * 10_000) + 1).label("weight") for term, weight in weights.items()}
    parts = [session.sql.rows_with_terms(tables.words, [term]).add_columns(weight) for term, weight in whole.items()]
    hits = sa.union_all(*parts).subquery()
    sums = sa.select(hits.c.row, sa.func.sum(hits.c.weight).label("weight")).group_by(hits.c.row).subquery()
    words, (fixed, per_term) = tables.words, scores.length_factors(mean_length)
    length = sa.case((words.c.length > scores.LONG_TEXT, round(mean_length)), else_=words.c.length)
    damping = sa.literal(1 + fixed, sa.Double) + sa.literal(per_term, sa.Double) * length
    statement = sa.select(words.c._row).join_from(sums, words, words.c._row == sums.c.row).where(*allowed(words.c._row))
    statement = statement.order_by(sums.c.weight.op("/")(damping).desc(), words.c._row).limit(count)
    return list(session.execute(statement).scalars())


def rows_with_spellings(
    session: Session, tables: Tables, words: Mapping[str, str], allowed: Allowed, count: int
) -> list[int]:
    """Return the ids of the rows that have the most of these words, accents included. `words` is keyed by term."""
    records, sql, parts = tables.records, session.sql, []
    columns = map(tables.compared, tables.schema.search)
    fields = [sql.json_text(each) if isinstance(each.type, sa.JSON) else each for each in columns]
    for term, word in words.items():
        matches = sql.rows_with_terms(tables.words, [term]).subquery()
        has_word = sa.or_(*(sql.position(word, sql.folded_for(word, field)) > 0 for field in fields))
        parts.append(sa.select(matches.c.row).join(records, records.c._row == matches.c.row).where(has_word))
    hits, row, length = sa.union_all(*parts).subquery(), tables.words.c._row, tables.words.c.length
    statement = sa.select(row).join(hits, hits.c.row == row).where(*allowed(row)).group_by(row, length)
    return list(session.execute(statement.order_by(sa.func.count().desc(), length, row).limit(count)).scalars())


def rows_with_phrase(
    session: Session, tables: Tables, wanted: Sequence[str], allowed: Allowed, count: int
) -> list[int]:
    """Return the ids of rows that contain the phrase: first those where it is a whole field, then the shortest."""
    words = tables.words
    matches = session.sql.rows_with_terms(tables.words, shortened(list(dict.fromkeys(wanted))[:20])).subquery()
    statement = sa.select(words.c._row).join_from(matches, words, words.c._row == matches.c.row)
    statement = statement.where(session.sql.position(spaced(wanted), words.c.words) > 0, *allowed(words.c._row))
    is_part = session.sql.position(spaced([BOUNDARY, *wanted, BOUNDARY]), words.c.words) == 0
    return list(session.execute(statement.order_by(is_part, words.c.length, words.c._row).limit(count)).scalars())
