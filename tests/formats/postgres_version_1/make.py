"""Makes postgres.sql: `python -m tests.formats.postgres_version_1.make`. A released sample must stay as it is."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from flow_memory import Memory
from tests.servers import PostgresServer, program

CENTURY = 100 * 365 * 86_400
VALUES = {
    "dictionary": {"z": 1, "a": {"y": []}},
    "empty": [],
    "list": [{"b": 1e16}, "x"],
    "text": "é\0",
    "~n": 2**64 - 1,
}
LONG_NAME = "a long name " * 10


def fill(memory):
    store = memory.scope("group", "ticket:7")
    for key, value in VALUES.items():
        store.put(key, value)
    memory.scope("group", LONG_NAME).put("k", 1)
    store = memory.scope("project")
    store.put("expiring", 1, ttl=CENTURY)
    store.put("expired", [1], ttl=60)
    store.increment("count", idempotency_key="first")
    for value in ("low", "high"):
        store.put("setting", value, history=5)
    with store.cursor("orders", start=0, lookback=10) as cursor:
        cursor.unseen([{"id": "a", "at": 5}], at="at", key="id")
    with store.once("sent", "a.csv"):
        pass
    store.put("jobs", ["dead", "abandoned", "waiting"])
    with suppress(KeyError), store.take("jobs", max_attempts=1, dead_letter="dead"):
        raise KeyError
    memory.thread("t", user_id="ada", max_messages=2).add({"role": "user", "content": "Hi"})
    facts = memory.facts("ada")
    facts.update_memory(facts.add_memory("Lives in Berlin", category="home").item_id, "Lives in Lisbon")
    notes = memory.collection("notes")
    notes.create({"id": int, "text": str}, key="id", search=["text"])
    notes.put({"id": 1, "text": "Frozen fish"})
    return store


def make():
    os.environ["FLOW_MEMORY_EMBEDDINGS"] = "off"
    with PostgresServer() as server:
        url = server.database(pgvector=False)
        store = fill(Memory(url, "default"))
        pg_dump = Path(program("postgres")).resolve().with_name("pg_dump")
        with store.take("jobs", lease=60), store.lock("export", lease=60):
            # Whenever the sample is read, the leases have ended and the receipts have not.
            soon = "(extract(epoch FROM now()) + 3600) * 1000"
            server.run(f"UPDATE flow_memory._store_entries SET expiry = 1, own_expiry = 1 WHERE expiry < {soon}", url)
            later = f"expiry + {CENTURY * 1000}"
            server.run(f"UPDATE flow_memory._store_receipts SET expiry = {later}, own_expiry = {later}", url)
            command = [pg_dump, "--schema=flow_memory", "--inserts", "--no-owner", url]
            dump = subprocess.check_output(command, encoding="utf-8")
    # Only psql reads the lines that start with a backslash, and the settings differ between versions.
    statements = re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog\.set_config).*\n", "", dump)
    Path(__file__).with_name("postgres.sql").write_text(
        re.sub(r";\n\n+(?=[A-Z])", ";\n", statements).strip() + "\n", "utf-8"
    )


if __name__ == "__main__":
    make()
