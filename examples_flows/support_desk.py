"""A support flow looks up a customer, their open invoices, and tickets like the new one."""

from decimal import Decimal

from flow_memory.nodes import memory, memory_flow
from flow_memory.nodes.collections import find_records, get_record, open_search, put_records


@memory_flow
def set_up() -> None:
    customers, invoices, tickets = map(memory().collection, ("customers", "invoices", "tickets"))
    customers.create({"email": str, "name": str, "company": str}, key="email")
    to_customer = {"customer": "customers"}
    invoices.create({"number": str, "customer": str, "total": Decimal, "paid": bool}, key="number", links=to_customer)
    tickets.create({"id": str, "customer": str, "text": str, "answer": str}, key="id", search="text", links=to_customer)

    ana = customers.put({"email": "ana@example.com", "name": "Ana", "company": "Frio Norte"})
    for number, total, paid in [
        ("INV-2030", "99.00", True),
        ("INV-2041", "1200.10", False),
        ("INV-2057", "50.30", False),
    ]:
        invoices.put({"number": number, "customer": ana, "total": Decimal(total), "paid": paid})
    tickets.put(
        [
            {
                "id": "T-1",
                "text": "The freezer truck arrived late and the fish had thawed",
                "answer": "Refunded the delivery",
            },
            {"id": "T-2", "text": "Please send invoices to our new address", "answer": "Address changed"},
        ]
    )


@memory_flow
def open_ticket(ticket_id: str, email: str, text: str) -> str:
    customer = get_record("customers", email)
    unpaid = find_records("invoices", {"customer": email, "paid": False})
    similar = open_search("tickets", text, {"answer": {"$ne": None}}, limit=1)
    put_records("tickets", {"id": ticket_id, "customer": email, "text": text})

    owed, numbers = sum(invoice["total"] for invoice in unpaid), ", ".join(invoice["number"] for invoice in unpaid)
    lines = [f"{customer['name']} of {customer['company']} owes {owed} on {numbers}."]
    return "\n".join(lines + [f"Similar: {hit.record['text']} ({hit.record['answer']})" for hit in similar])


if __name__ == "__main__":
    set_up()
    print(open_ticket("T-3", "ana@example.com", "Our delivery was late, and the ice cream thawed"))
