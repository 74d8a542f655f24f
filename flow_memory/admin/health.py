"""The health check: which store is in use, how fast it answers, and which of its settings could lose data."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

from flow_memory.backends.interface import Execute, Inspect, Namespace
from flow_memory.engine import commands
from flow_memory.errors import FlowMemoryError
from flow_memory.memory import Memory
from flow_memory.settings import Settings

_PROBES = 21


@dataclass(frozen=True)
class Health:
    store: str
    project: str
    servers: list[str]
    latency_ms: float
    """The median time of a few reads."""
    warnings: list[str]
    notes: list[str]
    collections: str
    """A line that says how many collections there are, and in which database."""


def check_health(memory: Memory) -> Health:
    settings, backend = memory._settings, memory._backend
    servers: list[dict[str, str]] = backend.perform(Inspect())
    probe = Execute(Namespace(settings.project, "project"), [commands.stat("~probe")])
    times = []
    for _ in range(_PROBES):
        start = time.perf_counter()
        backend.perform(probe)
        times.append(time.perf_counter() - start)
    warnings = [text for server in servers for text in _warnings(server, settings)]
    notes = [text for server in servers for text in _notes(server, settings)]
    if settings.block:
        notes.append(f"The nodes use the Prefect block {settings.block!r}, which may name another store.")
    collections = _check_collections(memory, warnings, notes)
    described = [server["description"] for server in servers]
    latency_ms = round(statistics.median(times) * 1000, 3)
    warnings, notes = list(dict.fromkeys(warnings)), list(dict.fromkeys(notes))
    return Health(backend.location, settings.project, described, latency_ms, warnings, notes, collections)


def _check_collections(memory: Memory, warnings: list[str], notes: list[str]) -> str:
    if not memory.has_collections:
        return "no database for collections; FLOW_MEMORY_COLLECTIONS_URL names one"
    from flow_memory.collections.vectors import count_unembedded

    try:
        project = memory._collections
        server = project.database.inspect(memory._settings.timeout)
        unembedded = project.read(count_unembedded)
    except FlowMemoryError as error:
        warnings.append(str(error))
        return "the collections cannot be reached"
    if server.get("integrity", "ok") != "ok":
        warnings.append("The collections' SQLite file is damaged. Restore a backup into a new file.")
    warnings += _postgres_warnings(server)
    if "integrity" in server and not memory.location.startswith("sqlite:"):
        notes.append("The collections are in a SQLite file, which the other machines that use this store do not see.")
    if "pgvector_schema" in server:
        notes.append(
            "Search does without pgvector, which is in a schema that this role may not use. Run "
            f"`GRANT USAGE ON SCHEMA {server['pgvector_schema']} TO {server['role']}`, and restart the workers."
        )
    for name, (waiting, done) in unembedded.items():
        if waiting and done:
            notes.append(f"{waiting:,} records of {name!r} have no vector. Run `flow-memory collections embed`.")
    noun = "collection" if len(unembedded) == 1 else "collections"
    return f"{len(unembedded):,} {noun} in {project.database.location} ({server['description']})"


def _warnings(server: dict[str, str], settings: Settings) -> Iterator[str]:
    if server.get("integrity", "ok") != "ok":
        yield "The SQLite file is damaged. Restore a backup into a new file."
    yield from _postgres_warnings(server)
    if "integrity" in server or "fsync" in server:
        return
    if "aof_enabled" not in server:
        yield "This Redis user may not run INFO, so persistence and eviction could not be checked."
    if server.get("aof_enabled") == "0" and server.get("save") == "":
        yield "Redis has no persistence: a restart loses everything. Set appendonly yes."
    elif server.get("aof_enabled") == "0":
        yield "Redis has no append-only file: a crash loses all writes since its last snapshot. Set appendonly yes."
    elif server.get("appendfsync", "always") != "always":
        yield f"With appendfsync {server['appendfsync']}, a power cut loses the latest writes. Set appendfsync always."
    if (policy := server.get("maxmemory_policy", "noeviction")) != "noeviction":
        yield f"With the eviction policy {policy}, Redis deletes keys when it is full. Set maxmemory-policy noeviction."
    if "err" in (server.get("aof_last_write_status"), server.get("rdb_last_bgsave_status")):
        yield "Redis's last write to its disk failed. See its log."
    if int(server.get("connected_slaves", settings.wait_for_replicas)) < settings.wait_for_replicas:
        yield "FLOW_MEMORY_WAIT_FOR_REPLICAS asks for more replicas than are connected, so writes will fail."
    if server.get("role") == "slave":
        yield "This server is a replica. Point the URL at the master."


def _postgres_warnings(server: dict[str, str]) -> Iterator[str]:
    for setting in ("fsync", "synchronous_commit"):
        if server.get(setting) == "off":
            yield f"PostgreSQL has {setting} off, so a crash loses the latest writes. Turn it on."
    if server.get("transaction_read_only") == "on":
        yield "PostgreSQL is read-only here. Point the URL at the primary."


def _has_wal_reset_bug(version: str) -> bool:
    """SQLite fixed the bug in 3.51.3, and also in 3.44.6 and 3.50.7."""
    major, minor, patch = map(int, version.split(".")[:3])
    return (major, minor, patch) < (3, 51, 3) and patch < {44: 6, 50: 7}.get(minor, patch + 1)


def _notes(server: dict[str, str], settings: Settings) -> Iterator[str]:
    if "integrity" in server:
        yield "A SQLite file serves one machine. In a container, keep it on a volume."
        if _has_wal_reset_bug(server["sqlite_version"]):
            yield (
                "This SQLite has the rare WAL-reset bug, fixed in 3.51.3. Flow Memory's own writes avoid it. Do not "
                "let release 0.1 or another program write the file at the same time, and forget users at a quiet time."
            )
    if server.get("aof_enabled") == "1" and "appendfsync" not in server:
        yield "This Redis user may not run CONFIG GET, so appendfsync could not be checked."
    if server.get("connected_slaves", "0") != "0" and not settings.wait_for_replicas:
        yield "A failover can lose the latest writes, unless FLOW_MEMORY_WAIT_FOR_REPLICAS is set."
