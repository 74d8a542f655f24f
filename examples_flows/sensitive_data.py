"""A secret is kept only while it is needed, and stays out of the run's artifact."""

import secrets

from prefect import task

from flow_memory.nodes import current, get, memory_flow, put, remove


@task
def call_bank() -> str:
    return f"Paid with a token of {len(get('token'))} characters"


@memory_flow
def pay() -> str:
    try:
        # The ttl covers what `finally` cannot: a process that is killed.
        put("token", secrets.token_hex(16), ttl=300)
        put("outcome", call_bank())
    finally:
        remove("token")
    return f"{get('outcome')}. Left in memory: {current().keys()}"


if __name__ == "__main__":
    print(pay())
