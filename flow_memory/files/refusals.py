"""Gathers the faults of a file's rows or items, so that one refusal names them all."""

from collections.abc import Iterator
from contextlib import contextmanager

from flow_memory.errors import InvalidInput, LimitExceeded, Remedy

MOST_FAULTS = 50


class _TooMany(Exception):
    """Ends the reading, past every handler of `InvalidInput`."""


class Refusals:
    """Read the file inside `with Refusals(name)`. It raises the faults that were added, and any that ended the reading.

    Each fault names its place, as in "facts.csv, row 7: …". Those that differ only in their place are worded once.
    """

    def __init__(self, name: str) -> None:
        self._prefix = f"{name or 'The text'}, "
        self._faults: list[tuple[InvalidInput, str]] = []

    def add(self, error: InvalidInput, detail: str = "") -> None:
        """Keep a fault. `detail` follows its place, such as "item 3" where a line has many."""
        if len(self._faults) == MOST_FAULTS:
            raise _TooMany
        self._faults.append((error, detail))

    @contextmanager
    def of_one(self, detail: str = "") -> Iterator[None]:
        """Keep the fault of one row or item, and go on to the next. A limit that is passed ends the reading."""
        try:
            yield
        except LimitExceeded:
            raise
        except InvalidInput as error:
            self.add(error, detail)

    def __enter__(self) -> None:
        return None

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if not self._faults or not isinstance(error, InvalidInput | _TooMany | None):
            return
        if isinstance(error, InvalidInput):
            self._faults.append((error, ""))
        more = [f"These are the first {MOST_FAULTS} faults, and there are more."] if isinstance(error, _TooMany) else []
        problem, *remedies = self._sentences()
        raise type(self._faults[0][0])(f"{self._prefix}{problem}", *remedies, *more) from None

    def _sentences(self) -> Iterator[Remedy]:
        kinds: dict[str, tuple[tuple[Remedy, ...], dict[str, None]]] = {}
        for error, detail in self._faults:
            place, _, problem = error.problem.removeprefix(self._prefix).partition(": ")
            _, places = kinds.setdefault(problem, (error.remedies, {}))
            places[f"{place} ({detail})" if detail else place] = None
        for number, (problem, (remedies, places)) in enumerate(kinds.items()):
            yield f"{'Also ' if number else ''}{', '.join(places)}: {problem}"
            yield from remedies
