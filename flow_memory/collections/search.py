"""Ranks records by keywords and by meaning. The indexes name candidates, which are then all scored alike."""

from dataclasses import dataclass
from typing import Any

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
"""Beside meaning, a term names candidates only if at most so many texts hold it."""


@dataclass(frozen=True)
class Meaning:
    model: str
    vector: bytes
    is_complete: bool
    """Whether every text has been through the model."""


def searchable(tables: Tables) -> Tables:
    if not tables.schema.search:
        raise InvalidInput(
            f"Collection {tables.name!r} has no field to search. Name some with create(..., search=[...])."
        )
    return tables


def search(
    session: Session, tables: Tables, query: str, meaning: Meaning | None, where: Any, limit: int, min_score: float
) -> list[Hit]:
    allowed, count = allowed_by(session, tables, where), max(3 * limit, 30)
    wanted = list(dict.fromkeys(keywords.shortened(query_terms(query)[:_MOST_TERMS])))
    known = keywords.statistics(session, tables, session.changes(tables), wanted)
    weights = {term: scores.rarity(known.holders[term], known.texts) for term in wanted}
    phrases = scores.exact_phrases(query)

    naming = weights
    if meaning and meaning.is_complete:
        naming = {term: weight for term, weight in weights.items() if known.holders[term] <= _RARE}
    rows = set(keywords.best_rows(session, tables, naming, known.mean_length, allowed, count if meaning else 3 * count))
    for phrase in phrases:
        rows.update(keywords.rows_with_phrase(session, tables, phrase, allowed, count))
    cosines = _cosines(session, tables, meaning, allowed, count, rows) if meaning else {}

    words, records, exact = tables.words, tables.records, list(map(keywords.spaced, phrases))
    whole = [keywords.spaced([keywords.BORDER, *phrase, keywords.BORDER]) for phrase in phrases]
    statement = sa.select(words.c._row, words.c.words, tables.compared(tables.schema.key))
    statement = statement.join(records, records.c._row == words.c._row)
    ranked = []
    for row, text, key in session.execute(statement.where(session.sql.among(words.c._row, [*rows, *cosines]))):
        by_keywords = scores.keyword_score(weights, text.replace(keywords.BORDER, "").split(), known.mean_length)
        exactness = sum(any(phrase in text for phrase in kind) for kind in (exact, whole))
        score = scores.score(by_keywords, cosines.get(row), exactness)
        if score >= min_score:
            ranked.append((-score, key, row))
    best = {row: -negated for negated, _, row in sorted(ranked)[:limit]}
    found = session.execute(sa.select(records).where(session.sql.among(records.c._row, list(best))))
    by_row = {each[0]: tables.record_of(each) for each in found}
    return [Hit(by_row[row], score) for row, score in best.items()]


def _cosines(
    session: Session, tables: Tables, meaning: Meaning, allowed: Allowed, count: int, others: set[int]
) -> dict[int, float]:
    """Of the nearest records, and of the other candidates."""
    from flow_memory.collections.nearest import vector_index

    index = vector_index(session, tables, meaning.model)
    cosines = index.nearest(meaning.vector, allowed, count)
    rest = list(others - cosines.keys())
    return cosines | index.cosines(meaning.vector, rest) if rest else cosines
