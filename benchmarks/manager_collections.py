"""Times the Memory Manager's pages of a collection of 1,000,000 records in SQLite, over HTTP.

python -m benchmarks.manager_collections [how many] [a folder that keeps the records for the next run]
"""

import os
import secrets
import sys
import tempfile

from benchmarks.manager import measure
from flow_memory import Memory
from tests.manager.serving import served

SLICE = 100_000


def fill(memory, size):
    companies, orders = memory.collection("companies"), memory.collection("orders")
    companies.create({"id": int, "name": str}, key="id")
    companies.put([{"id": number, "name": f"Company {number}"} for number in range(100)])
    fields = {"id": int, "company": int, "amount": int, "note": str}
    orders.create(fields, key="id", index=["amount"], links={"company": "companies"})
    for start in range(orders.count(), size, SLICE):
        orders.put(
            [
                {"id": number, "company": number % 100, "amount": number * 7919 % 100_003, "note": f"Order {number}"}
                for number in range(start, min(size, start + SLICE))
            ]
        )


def run(folder, size):
    memory, middle = Memory(f"sqlite:///{folder}/memory.db"), size // 2
    fill(memory, size)
    orders = "/collections/orders"
    with served(memory) as app:
        for case in [
            ("all collections", "/collections"),
            ("first page", orders),
            ("middle page", f"{orders}?after={middle}"),
            ("sorted, with an index", f"{orders}?sort=amount"),
            ("the same, descending", f"{orders}?sort=-amount"),
            ("the same, middle page", f"{orders}?sort=-amount&after={middle}&at=50000"),
            ("sorted by a link, middle page", f"{orders}?sort=-company&after={middle}&at=50"),
            ("filtered, with an index", f"{orders}?field=amount&test=eq&value=4242"),
            ("the records that link to one", f"{orders}?field=company&test=eq&value=42"),
            ("a record", f"{orders}/record?key={middle}"),
            ("a record that is linked to", "/collections/companies/record?key=42"),
            ("sorted, with no index", f"{orders}?sort=-note"),
            ("filtered, with no index, one match", f"{orders}?field=note&test=eq&value=Order+{middle}"),
            ("a text in any field, no match", f"{orders}?q=nonsense"),
        ]:
            measure(app, None, *case)


if __name__ == "__main__":
    os.environ.update(FLOW_MEMORY_UI_SECRET=secrets.token_hex(32), FLOW_MEMORY_EMBEDDINGS="off")
    with tempfile.TemporaryDirectory() as temporary:
        run(sys.argv[2] if sys.argv[2:] else temporary, int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
