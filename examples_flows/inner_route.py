"""A value decided deep inside a flow reaches the outside without being passed back up."""

from prefect import flow

from flow_memory.nodes import get, memory_flow, put


@flow
def refund(amount: int) -> None:
    if amount > 100:
        put("needs_approval", f"a refund of {amount}")


@flow
def route(request: str, amount: int) -> None:
    if request == "refund":
        refund(amount)


@memory_flow
def handle_request(request: str, amount: int = 0) -> str:
    route(request, amount)
    return f"Needs approval: {get('needs_approval', default='nothing')}"


if __name__ == "__main__":
    print(handle_request("refund", 250))
    print(handle_request("question"))
