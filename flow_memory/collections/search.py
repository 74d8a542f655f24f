"""Searches a collection: the keyword and vector indexes each supply candidates, and one formula scores them all."""

from collections.abc import Mapping
from itertools import accumulate, islice
from typing import Any, NamedTuple

import sqlalchemy as sa

from flow_memory.collections import keywords
from flow_memory.collections.filters import Allowed, allowed_by
from flow_memory.collections.passages import Passage, passage_cosines, passages_of
from flow_memory.collections.results import Hit
from flow_memory.collections.session import Session
from flow_memory.collections.tables import Tables
from flow_memory.errors import InvalidInput
from flow_memory.search import scores
from flow_memory.search.accents import Accents, Match, accents_in, exact_first, match
from flow_memory.search.terms import pairs, phrase, query_terms, spelled_terms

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


class _Ranking(NamedTuple):
    """Scores records, or the passages of one, for a query. `words` are a text's terms, as `keywords.spaced` gives."""

    weights: dict[str, float]
    mean_length: float
    exact: list[str]
    whole: list[str]
    accents: Accents

    def score(self, words: str, cosine: float | None) -> float:
        by_keywords = scores.keyword_score(self.weights, words.replace(keywords.BOUNDARY, "").split(), self.mean_length)
        exactness = sum(any(each in words for each in kind) for kind in (self.exact, self.whole))
        return scores.score(by_keywords, cosine, exactness)

    def matches(self, texts: Mapping[int, tuple[str, str]]) -> dict[int, Match]:
        """Compare the spelling of each (words, text) with the query's. The result is empty if they all agree."""
        accents = {number: accents_in(text) for number, (_, text) in texts.items()}
        if not (self.accents or any(term in self.weights for its in accents.values() for term in its)):
            return {}
        # The phrases count as terms too, so that scattered words cannot outrank a phrase by their spelling.
        wanted = [*zip(self.weights, (f" {term} " for term in self.weights), strict=True)]
        wanted += ((each, each) for each in self.exact)
        return {
            number: match((term for term, spaced in wanted if spaced in words), self.accents, accents[number])
            for number, (words, _) in texts.items()
        }

    def best_passage(self, passages: list[Passage], cosines: Mapping[int, float]) -> str:
        """Prefer part of a long field to a short one, such as a title, which tells less and tends to score more."""
        ranking = self._replace(mean_length=scores.PART)
        texts = {each.start: (keywords.spaced(phrase(each.text) + pairs(each.text)), each.text) for each in passages}

        def merit(passage: Passage) -> tuple[bool, float]:
            score = ranking.score(texts[passage.start][0], cosines.get(passage.start, 0 if cosines else None))
            return score > 0 and not passage.is_whole_field, score

        ranked = [each.start for each in sorted(passages, key=merit, reverse=True)]
        return texts[next(exact_first(ranked, self.matches(texts)))][1]


def search(
    session: Session, tables: Tables, query: str, embedded: QueryVector | None, where: Any, limit: int, min_score: float
) -> list[Hit]:
    allowed, count = allowed_by(session, tables, where), max(3 * limit, 30)
    wanted = list(dict.fromkeys(keywords.shortened(query_terms(query)[:_MOST_TERMS])))
    known = keywords.statistics(session, tables, session.last_change(tables), wanted)
    weights = {term: scores.rarity(known.frequencies[term], known.texts) for term in wanted}
    phrases = scores.exact_phrases(query)
    whole = [keywords.spaced([keywords.BOUNDARY, *each, keywords.BOUNDARY]) for each in phrases]
    ranking = _Ranking(weights, known.mean_length, list(map(keywords.spaced, phrases)), whole, accents_in(query))

    candidate_terms = weights
    if embedded and embedded.is_complete:
        candidate_terms = {term: weight for term, weight in weights.items() if known.frequencies[term] <= _RARE}
    most = count if embedded else 3 * count
    rows = set(keywords.best_rows(session, tables, candidate_terms, known.mean_length, allowed, most))
    for each in phrases:
        rows.update(keywords.rows_with_phrase(session, tables, each, allowed, count))

    def candidates(rows: set[int]) -> dict[int, _Candidate]:
        return _candidates(session, tables, embedded, allowed, limit, rows)

    found = candidates(rows)
    matches = ranking.matches({row: (each.words, each.text) for row, each in found.items()})
    # The index has no accents, so records with other accents may have crowded out those with the query's.
    if inexact := {term for each in matches.values() for term in each.inexact}:
        words = {term: word for term, word, _ in sorted(spelled_terms(query)) if term in inexact}
        if more := set(keywords.rows_with_spellings(session, tables, words, allowed, count)) - found.keys():
            found = candidates(rows | more)
            matches = ranking.matches({row: (each.words, each.text) for row, each in found.items()})

    scored = {row: ranking.score(each.words, each.cosine) for row, each in found.items()}
    ranked = list(islice(exact_first(sorted(found, key=lambda row: (-scored[row], found[row].key)), matches), limit))
    falling = accumulate((scored[row] for row in ranked), min)  # so that scores agree with the order
    best = {row: score for row, score in zip(ranked, falling, strict=True) if score >= min_score}
    stored = session.execute(sa.select(tables.records).where(session.sql.among(tables.records.c._row, list(best))))
    records = {each[0]: tables.record_of(each) for each in stored}

    def passage(row: int) -> str:
        if not found[row].is_long:
            return found[row].text
        return ranking.best_passage(passages_of(tables.schema, records[row]), found[row].passages)

    return [Hit(records[row], score, passage(row)) for row, score in best.items()]


class _Candidate(NamedTuple):
    key: Any
    words: str
    text: str
    is_long: bool
    cosine: float | None
    passages: dict[int, float]
    """The cosine of each passage, by its start."""


def _candidates(
    session: Session, tables: Tables, embedded: QueryVector | None, allowed: Allowed, limit: int, rows: set[int]
) -> dict[int, _Candidate]:
    """Read the keyword candidates `rows`, and the records that are nearest as a whole or by a passage."""
    cosines = _cosines(session, tables, embedded, allowed, max(3 * limit, 30), rows) if embedded else {}
    rows, by_passage = {*rows, *cosines}, {}
    if embedded and tables.has_passages:
        by_passage = passage_cosines(session, tables, embedded.model, embedded.vector, allowed, limit, rows)
        cosines |= {row: max(cosines.get(row, -1), *its.values()) for row, its in by_passage.items()}
    words, records = tables.words.c, tables.records
    fields = map(tables.compared, [tables.schema.key, *tables.schema.search])
    statement = sa.select(words._row, words.words, words.length, *fields).join(records, records.c._row == words._row)
    statement = statement.where(session.sql.among(words._row, [*rows, *by_passage]))
    found = {}
    for row, terms, length, key, *values in session.execute(statement):
        text = "\n".join(filter(None, map(keywords.searched_text, values)))
        found[row] = _Candidate(key, terms, text, length > scores.LONG_TEXT, cosines.get(row), by_passage.get(row, {}))
    return found


def _cosines(
    session: Session, tables: Tables, embedded: QueryVector, allowed: Allowed, count: int, others: set[int]
) -> dict[int, float]:
    """Return the query's cosine with each of the nearest rows, and with each of the keyword candidates `others`."""
    from flow_memory.collections.nearest import vector_index

    index = vector_index(session, tables, embedded.model)
    cosines = index.nearest(embedded.vector, allowed, count)
    rest = list(others - cosines.keys())
    return cosines | index.cosines(embedded.vector, rest) if rest else cosines
