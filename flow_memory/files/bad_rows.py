"""Collects the errors of a file's rows, so that one refusal names them all."""

from typing import cast

from flow_memory.errors import FlowMemoryError, Option, Remedy

MOST_ROWS = 50
_MOST_IN_A_ROW = 3


class BadRows:
    """When its `with` ends, raises what was added as one error of the first one's type, with a line for each."""

    def __init__(self) -> None:
        self._rows: dict[str, tuple[FlowMemoryError, ...]] = {}
        self._is_cut_short = self._is_raised = False

    def add(self, *errors: FlowMemoryError) -> None:
        """Add the errors of one row. If there are too many rows, raise at once."""
        if len(self._rows) == MOST_ROWS and errors[0].problem not in self._rows:
            self._is_cut_short = True
            raise self.refusal()
        self._rows[errors[0].problem] = errors[:_MOST_IN_A_ROW]

    def __bool__(self) -> bool:
        return bool(self._rows)

    def __enter__(self) -> "BadRows":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self._rows and not self._is_raised and isinstance(error, FlowMemoryError | None):
            raise self.refusal(*[error] if error else []) from None

    def refusal(self, *last: FlowMemoryError) -> FlowMemoryError:
        self._is_raised = True
        errors = [*(error for row in self._rows.values() for error in row), *last]
        if len(errors) == 1:
            return errors[0]
        end = f"These are the first {MOST_ROWS}, and there are more. " * self._is_cut_short + "Nothing was imported."
        remedies: dict[object, Remedy] = {}
        for remedy in (remedy for error in errors for remedy in error.remedies):
            # An option can be passed only once: with the first row's value, or with all the rows' lists as one.
            advice = (remedy.name, remedy.purpose) if isinstance(remedy, Option) else remedy
            first = remedies.setdefault(advice, remedy)
            if isinstance(first, Option) and isinstance(remedy, Option) and isinstance(first.value, list):
                remedies[advice] = first._replace(
                    value=list(dict.fromkeys(first.value + cast(list[str], remedy.value)))
                )
        return type(errors[0])("\n".join([*(error.problem for error in errors), end]), *remedies.values())
