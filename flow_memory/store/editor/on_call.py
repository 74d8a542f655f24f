"""What the operator needs besides `status` and `holds`: where dead letters came from, and dropping a job."""

from collections.abc import Sequence
from itertools import groupby

from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.store.dead_letters import read_roles, sources_in
from flow_memory.store.editor.scope import ScopeEditor
from flow_memory.store.holds import TAKEN, Hold

_AT_ONCE = 1000


def dead_letter_sources(scope: ScopeEditor, key: str) -> list[str]:
    """The keys of the queues and the `once` lists that have sent items to this list."""
    return sources_in(scope._execute(read_roles(stored_key(key)))[0][1])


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
