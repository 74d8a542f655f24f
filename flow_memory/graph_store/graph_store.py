"""The way in: each operation of LangGraph's store as a plan, with the checks of its arguments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice, takewhile
from operator import attrgetter
from typing import Any, NamedTuple

from flow_memory.aliases import Name
from flow_memory.codec import arguments, values
from flow_memory.engine.plans import Bound, Plan, awaitable, blocking
from flow_memory.errors import InvalidInput, LimitExceeded
from flow_memory.graph_store import layout, writes
from flow_memory.graph_store.filters import Test, has_fields
from flow_memory.graph_store.layout import VALUE, Labels, Stored
from flow_memory.graph_store.ranking import TextsAt, best_matches
from flow_memory.settings import LONGEST_TTL

Owner = Callable[[Labels], Name | None]
Read = Plan[Any]
"""What `get`, `search` and `namespaces` give, for `run` to carry out."""


class Write(NamedTuple):
    """What `put` gives, for `run` to carry out."""

    key: str
    put: writes.Put | None


class GraphStore(Bound):
    def __init__(self, memory: Bound, owner: Owner | None, texts_at: TextsAt) -> None:
        if owner is not None:
            arguments.function(owner, "owner")
        super().__init__(memory._settings, memory._backend)
        self._namespace, self._owner, self._texts_at = layout.namespace_of(self._settings), owner, texts_at

    def _run(self, operations: Sequence[Read | Write]) -> Plan[list[Any]]:
        """Answer the reads, and then apply the writes, all or none. Return a result for each, None for a write."""
        changes = {each.key: each.put for each in operations if isinstance(each, Write)}
        size = sum(len(put.value.json) for put in changes.values() if put)
        values.check_call(self._settings, len(changes), size, "The batch")
        results = []
        for each in operations:
            results.append(None if isinstance(each, Write) else (yield from each))
        yield from writes.apply(self._namespace, changes)
        return results

    run = blocking(_run)
    run_async = awaitable(_run)

    def put(self, labels: Labels, key: Name, value: object, index: object, minutes: object) -> Write:
        """Store the value, or with None delete the item. `index` is None for the whole value, False, or paths."""
        stored_key, what = self._key(labels, key), f"The value of {key!r}"
        if value is None:
            return Write(stored_key, None)
        if not labels:
            raise InvalidInput("The namespace is empty. Give it at least one label.")
        if not isinstance(value, Mapping):
            raise InvalidInput(f"{what} is a {type(value).__name__}. Pass a dict.")
        fields = None if index is None else [] if index is False else arguments.several(index, "index")
        if fields and not all(isinstance(path, str) and arguments.utf8(path, "index") for path in fields):
            raise InvalidInput("index must be a list of paths such as 'notes[*].text', or False.")
        owner = self._owner(tuple(labels)) if self._owner else None
        if owner is not None:
            owner = arguments.name(self._settings, owner, f"The owner of {labels!r}")
        item = values.encode_item(self._settings, value, what)
        return Write(stored_key, writes.Put(item, owner, _ttl_ms(minutes), fields))

    def get(self, labels: Labels, key: Name, refresh: bool) -> Plan[dict[str, Any] | None]:
        found = yield from layout.read(self._namespace, [self._key(labels, key)], VALUE)
        yield from writes.refresh(self._namespace, found if refresh else [])
        return found[0].shown() if found else None

    def search(
        self, prefix: Labels, wanted: object, query: object, limit: int, offset: int, refresh: bool
    ) -> Plan[list[dict[str, Any]]]:
        """Return a page of the items at or below the prefix: the query's matches, then the rest, oldest first."""
        prefix, test, page = self._labels(prefix), self._test(wanted), _page(limit, offset)
        if not isinstance(query, str | None):
            raise InvalidInput(f"query is a {type(query).__name__}. Pass text.")
        query = arguments.utf8(query or "", "query").decode().strip()
        keys = yield from layout.list_keys(self._namespace, layout.under(prefix))
        items = yield from layout.read(self._namespace, keys, *([VALUE] if test else []))
        passed = {item.key: item for item in _oldest_first(items) if not test or test(item.parts[VALUE])}
        scores: dict[str, float] = {}
        if query and passed:
            scores = yield from best_matches(self, prefix, items, passed, query, page.stop, self._texts_at)
        chosen = list(dict.fromkeys([*scores, *islice(passed, min(page.stop, len(passed)))]))[page]
        found = [passed[key] for key in chosen] if test else (yield from layout.read(self._namespace, chosen, VALUE))
        yield from writes.refresh(self._namespace, found if refresh else [])
        return [item.shown() | {"score": scores.get(item.key)} for item in found]

    def namespaces(
        self, conditions: Iterable[tuple[str, Labels]], max_depth: int | None, limit: int, offset: int
    ) -> Plan[list[Labels]]:
        """Return a sorted page of the namespaces that hold an item, and have each "prefix" or "suffix" given."""
        patterns = [
            (arguments.choice(end, "match_type", ("prefix", "suffix")), self._labels(path)) for end, path in conditions
        ]
        depth = None if max_depth is None else arguments.count(max_depth, "max_depth", least=0)
        page = _page(limit, offset)
        prefix = next((path for end, path in patterns if end == "prefix"), ())
        found = yield from layout.list_labels(self._namespace, tuple(takewhile("*".__ne__, prefix)))
        return sorted({labels[:depth] for labels in found if all(_has(labels, *each) for each in patterns)})[page]

    def _labels(self, given: object, key: str = "") -> Labels:
        labels = tuple(arguments.several(given, "The namespace"))
        if not all(isinstance(label, str) and label for label in labels):
            raise InvalidInput(f"The namespace {labels!r:.100} has a label that is empty or not text.")
        whole, most = "".join([*labels, key]), self._settings.max_key_length
        if (length := len(whole) + len(labels)) > most:
            raise LimitExceeded(
                f"The namespace and key {whole[:30]!r}… have {length:,} characters. "
                f"Pass at most {most:,}, or raise FLOW_MEMORY_MAX_KEY_LENGTH."
            )
        arguments.utf8(whole, "The namespace or key")
        return labels

    def _key(self, labels: Labels, key: Name) -> str:
        key = key if isinstance(key, str) else arguments.name(self._settings, key, "key")
        return layout.item_key(self._labels(labels, key), key)

    def _test(self, wanted: object) -> Test | None:
        """The filter becomes JSON as the values did, so that a date in it matches a date that was put."""
        if not isinstance(wanted, Mapping | None):
            raise InvalidInput(f"filter is a {type(wanted).__name__}. Pass a dict.")
        if not wanted:
            return None
        if joining := wanted.keys() & {"$and", "$or", "$not"}:
            raise InvalidInput(f"filter has {min(joining)}, which is not offered. Give fields, which must all match.")
        return has_fields(values.decode(values.encode_item(self._settings, wanted, "filter").json))


def _ttl_ms(minutes: object) -> int:
    if (minutes := arguments.native(minutes)) is None:
        return 0
    if isinstance(minutes, bool) or not isinstance(minutes, int | float) or not 0 < minutes * 60 <= LONGEST_TTL:
        raise InvalidInput("ttl must be a number of minutes, above 0 and up to 100 years, or None.")
    return arguments.milliseconds(minutes * 60, "ttl")


def _page(limit: int, offset: int) -> slice:
    start = arguments.count(offset, "offset", least=0)
    return slice(start, start + arguments.count(limit, "limit", least=0))


def _oldest_first(items: Iterable[Stored]) -> list[Stored]:
    """Keep each namespace's items together, as LangGraph's `InMemoryStore` does."""
    groups: dict[str, list[Stored]] = {}
    for item in sorted(items, key=attrgetter("version")):
        groups.setdefault(item.key.rpartition(":")[0], []).append(item)
    return [item for group in groups.values() for item in group]


def _has(labels: Labels, end: str, pattern: Labels) -> bool:
    if len(labels) < len(pattern):
        return False
    part = labels[: len(pattern)] if end == "prefix" else labels[len(labels) - len(pattern) :]
    return all(wanted in ("*", label) for label, wanted in zip(part, pattern, strict=True))
