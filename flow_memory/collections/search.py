"""Searches a collection: the keyword and vector indexes each supply candidates, and one formula scores them all."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from flow_memory.collections import keywords
from flow_memory.collections.filters import Allowed, allowed_by
from flow_memory.collections.results import Hit
from flow_memory.collections.session import Session
from flow_memory.collections.tables import Tables
from flow_memory.errors import InvalidInput
from flow_memory.search import scores
from flow_memory.search.terms import query_terms

MOST_HITS = 1000
LONGEST_QUERY = 20_000
_MOST_TERMS = 100
_RARE = 200
"""With embeddings, a term adds candidates only if it occurs in at most this many texts."""


class QueryVector(NamedTuple):
    model: str
    vector: bytes
    is_complete: bool
    """Whether every record has a vector from this model."""


def searchable(tables: Tables) -> Tables:
    if not tables.schema.search:
        raise InvalidInput(
            f"Collection {tables.name!r} has no field to search. Name some with create(..., search=[...])."
        )
    return tables


def search(
    session: Session, tables: Tables, query: str, embedded: QueryVector | None, where: Any, limit: int, min_score: float
) -> list[Hit]:
    allowed, count = allowed_by(session, tables, where), max(3 * limit, 30)
    wanted = list(dict.fromkeys(keywords.shortened(query_terms(query)[:_MOST_TERMS])))
    known = keywords.statistics(session, tables, session.last_change(tables), wanted)
    weights = {term: scores.rarity(known.frequencies[term], known.texts) for term in wanted}
    phrases = scores.exact_phrases(query)

    candidate_terms = weights
    if embedded and embedded.is_complete:
        candidate_terms = {term: weight for term, weight in weights.items() if known.frequencies[term] <= _RARE}
    most = count if embedded else 3 * count
    rows = set(keywords.best_rows(session, tables, candidate_terms, known.mean_length, allowed, most))
    for phrase in phrases:
        rows.update(keywords.rows_with_phrase(session, tables, phrase, allowed, count))
    cosines = _cosines(session, tables, embedded, allowed, count, rows) if embedded else {}

    words, records, exact = tables.words, tables.records, list(map(keywords.spaced, phrases))
    whole = [keywords.spaced([keywords.BOUNDARY, *phrase, keywords.BOUNDARY]) for phrase in phrases]
    statement = sa.select(words.c._row, words.c.words, tables.compared(tables.schema.key))
    statement = statement.join(records, records.c._row == words.c._row)
    ranked = []
    for row, text, key in session.execute(statement.where(session.sql.among(words.c._row, [*rows, *cosines]))):
        by_keywords = scores.keyword_score(weights, text.replace(keywords.BOUNDARY, "").split(), known.mean_length)
        exactness = sum(any(phrase in text for phrase in kind) for kind in (exact, whole))
        score = scores.score(by_keywords, cosines.get(row), exactness)
        if score >= min_score:
            ranked.append((-score, key, row))
    best = {row: -negated for negated, _, row in sorted(ranked)[:limit]}
    found = session.execute(sa.select(records).where(session.sql.among(records.c._row, list(best))))
    by_row = {each[0]: tables.record_of(each) for each in found}
    return [Hit(by_row[row], score) for row, score in best.items()]


def _cosines(
    session: Session, tables: Tables, embedded: QueryVector, allowed: Allowed, count: int, others: set[int]
) -> dict[int, float]:
    """Return the query's cosine with each of the nearest rows, and with each of the keyword candidates `others`."""
    from flow_memory.collections.nearest import vector_index

    index = vector_index(session, tables, embedded.model)
    cosines = index.nearest(embedded.vector, allowed, count)
    rest = list(others - cosines.keys())
    return cosines | index.cosines(embedded.vector, rest) if rest else cosines
