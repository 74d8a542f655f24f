"""Deletes a graph's old checkpoints, and the pieces that only they used."""

from collections.abc import Callable

from flow_memory.backends.interface import Namespace, names_in, path_of
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute
from flow_memory.engine.transactions import fetch, scan, scan_names
from flow_memory.threads.keys import CHANNELS, CHECKPOINTS, LATEST, WRITES
from flow_memory.threads.pieces import GENERATION, Stored, Typed, is_piece, joined, read_pieces


def prune(namespace: Namespace, needs_parent: Callable[[Typed], bool]) -> Plan[None]:
    """Delete all but the latest checkpoint of the graph and of each subgraph, and the ancestors that they need.

    Raise `Conflict`, and delete nothing, if a step is stored meanwhile.
    """
    ((generation,),) = yield from execute(namespace, commands.get_items(WRITES, [GENERATION]))
    heads = yield from scan(namespace, LATEST)
    names = {}
    for key in (CHECKPOINTS, CHANNELS, WRITES):
        names[key] = set((yield from scan_names(namespace, key))) - {GENERATION}
    pieces = set(filter(is_piece, names[CHANNELS]))
    names[CHANNELS] -= pieces

    newest = {space: values.decode(head)["id"] for space, head in heads.items()}
    kept, channels = set(), set[str]()
    for space, checkpoint_id in newest.items():
        while checkpoint_id:
            (json,) = (yield from fetch(namespace, CHECKPOINTS, [path_of(space, checkpoint_id)])).values()
            if not json:
                break
            record = values.decode(json)
            kept.add((space, checkpoint_id))
            channels.update(name for _, name in record["channels"].values())
            checkpoint_id = record["parent"] if needs_parent(joined(record["body"], {})) else None

    def is_old(name: str) -> bool:
        space, checkpoint_id, *_ = names_in(name)
        return (space, checkpoint_id) not in kept and checkpoint_id < newest.get(space, "")

    old = {key: set(filter(is_old, found)) for key, found in names.items()}
    old[CHANNELS] -= channels
    if pieces:
        used = yield from _pieces_in(namespace, names[CHANNELS] - old[CHANNELS], names[WRITES] - old[WRITES])
        old[CHANNELS] |= pieces - used
    if deletions := [commands.delete_items(key, found) for key, found in old.items() if found]:
        unchanged = commands.expect_items(LATEST, heads), commands.expect_items(WRITES, {GENERATION: generation})
        yield from execute(namespace, *unchanged, *deletions)


def _pieces_in(namespace: Namespace, channels: set[str], writes: set[str]) -> Plan[set[str]]:
    stored: list[Stored] = [
        values.decode(json) for json in (yield from fetch(namespace, CHANNELS, channels)).values() if json
    ]
    for json in filter(None, (yield from fetch(namespace, WRITES, writes)).values()):
        stored += [value for _, _, value in values.decode(json)["writes"]]
    return set((yield from read_pieces(namespace, stored, names_only=True)))
