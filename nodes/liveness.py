"""Asks Prefect whether the flow run that has a hold is still going."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import NamedTuple
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext

from flow_memory.engine.runtime import runtime

from .ancestry import root_of

_FRESH_SECONDS = 2
_RUNS_AT_ONCE, _RUNS_KEPT = 100, 10_000
_GRACE = timedelta(seconds=35)  # Prefect gives a cancelled run's process 30 seconds before it kills it
_FOR_EVER = datetime.max.replace(tzinfo=UTC)


class _End(NamedTuple):
    holds_before: datetime
    """The holds that were taken before this time belong to an attempt that has ended."""
    noticed_at: datetime
    """From when a renewal shows that the holder lives all the same."""


_known: OrderedDict[str, tuple[float, _End | None]] = OrderedDict()


def ends_of(context: FlowRunContext, holders: Sequence[tuple[str, datetime]]) -> list[datetime | None]:
    """See `Origin.ends_of`. One API call serves many runs, and its answer is reused for two seconds."""
    assert context.flow_run is not None
    own, started = str(context.flow_run.id), context.start_time
    _refresh({run_id for run_id, _ in holders} - {own})
    own_end = _End(started, started) if context.flow_run.run_count > 1 else None
    ends = [own_end if run_id == own else _known.get(run_id, (0, None))[1] for run_id, _ in holders]
    return [
        end.noticed_at if end and since < end.holds_before else None
        for end, (_, since) in zip(ends, holders, strict=True)
    ]


def _refresh(run_ids: Iterable[str]) -> None:
    if not (due := [each for each in run_ids if monotonic() > _known.get(each, (0, None))[0]]):
        return
    try:
        runs = _read(map(UUID, due))
        # When a process is killed, its subflows stay "Running" for ever. Only the outermost run shows the end.
        roots = {run.id: root_of(run).id for run in runs.values()}
        runs |= _read(set(roots.values()) - set(runs))
    except Exception as error:
        runtime().warn(
            f"Prefect could not be asked whether a holder's run has ended ({type(error).__name__}), "
            "so its hold lasts until its lease ends."
        )
        runs, roots = {}, {}
    for run_id in due:
        # A run that this server does not know may be alive on another, as a laptop's is.
        chain = [runs[each] for each in (UUID(run_id), roots.get(UUID(run_id))) if each in runs]
        end, (_, earlier) = max(filter(None, map(_end_of, chain)), default=None), _known.get(run_id, (0, None))
        is_same = end and earlier and earlier.holds_before == end.holds_before
        _known[run_id] = monotonic() + _FRESH_SECONDS, earlier if is_same else end
    while len(_known) > _RUNS_KEPT:
        _known.popitem(last=False)


def _read(run_ids: Iterable[UUID]) -> dict[UUID, FlowRun]:
    wanted, found = list(run_ids), []
    for start in range(0, len(wanted), _RUNS_AT_ONCE):
        with get_client(sync_client=True) as client:
            among = FlowRunFilterId(any_=wanted[start : start + _RUNS_AT_ONCE])
            found += client.read_flow_runs(flow_run_filter=FlowRunFilter(id=among))
    return {run.id: run for run in found}


def _end_of(run: FlowRun) -> _End | None:
    state, now = run.state, datetime.now(UTC)
    if state is None or state.is_paused():
        return None
    if state.is_running():
        return _End(state.timestamp, now) if run.run_count > 1 else None
    return _End(_FOR_EVER, now + _GRACE if state.is_cancelling() else now)
