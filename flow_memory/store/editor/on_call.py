"""What the operator's pages need besides `status` and `holds`: a status that comes in time, and dropping a job."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from time import monotonic

from flow_memory.backends.interface import ROLES
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, follow, list_namespaces
from flow_memory.store.dead_letters import QUEUE
from flow_memory.store.editor.scope import ScopeEditor
from flow_memory.store.holds import TAKEN, Hold
from flow_memory.store.scopes import Scoped
from flow_memory.store.status import Status, status_of

# The kinds of which a project has few come first, so that they are read even if time runs out.
_ORDER = "project", "deployment", "flow", "run", "group"
_AT_ONCE = 1000


def status_within(memory: Bound, seconds: float) -> tuple[Status, int]:
    """The status of as many scopes as can be read in that time, and the number of scopes that were not read."""
    deadline = monotonic() + seconds
    namespaces = follow(memory._backend, list_namespaces(memory))
    unread = [each for kind in _ORDER for each in namespaces if each.kind == kind][::-1]

    def stores() -> Iterator[Scoped]:
        while unread:
            yield Scoped(memory._settings, memory._backend, unread.pop())
            if monotonic() >= deadline:
                return

    return status_of(stores()), len(unread)


def dead_letter_sources(scope: ScopeEditor, key: str) -> list[str]:
    """The keys of the queues and the `once` lists that have sent items to this list."""
    ((_, roles),) = scope._execute(commands.scan_names(ROLES + stored_key(key), 0, _AT_ONCE))
    return sorted({role.partition(":")[2] for role in map(bytes.decode, roles) if role != QUEUE})


def drop_abandoned_jobs(scope: ScopeEditor, jobs: Sequence[Hold]) -> list[Hold]:
    """Delete those of the jobs that are abandoned, and return them. One that a worker has recovered since stays."""
    dropped: list[Hold] = []
    for key, of_key in groupby((job for job in jobs if job.lapsed), lambda job: job.key):
        taken, abandoned = TAKEN + stored_key(key), list(of_key)
        for some in (abandoned[start : start + _AT_ONCE] for start in range(0, len(abandoned), _AT_ONCE)):
            deletions = (commands.delete_items(taken, [job._lease]) for job in some)
            replies = scope._execute(*deletions, commands.delete_if_empty(taken))
            dropped += [job for job, reply in zip(some, replies, strict=False) if reply == b"1"]
    return dropped
