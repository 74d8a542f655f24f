"""Each message is a run of its own. Group scope remembers what its thread is about."""

from datetime import timedelta

from flow_memory.nodes import get, memory_flow, put


@memory_flow
def handle_message(thread_id: str, text: str) -> str:
    intent = "billing" if "invoice" in text.lower() else "general"
    # The first message decides, even if two arrive together.
    put("intent", intent, if_absent=True, ttl=timedelta(days=30), scope="group", group_id=thread_id)
    return f"{thread_id}: {get('intent', scope='group', group_id=thread_id)}"


if __name__ == "__main__":
    print(handle_message("thread-1", "My invoice is wrong."))
    print(handle_message("thread-1", "Any news?"))
    print(handle_message("thread-2", "Any news?"))
