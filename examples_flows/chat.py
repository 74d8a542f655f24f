"""A chat in which each message is a flow run: retrieve the history, answer, add both messages."""

from typing import Any

from prefect import flow, task

from flow_memory.nodes import agent_memory


@task
def answer(messages: list[dict[str, Any]]) -> str:
    """Stands in for a model, so that no key is needed. A chat API takes `messages` as they are."""
    *earlier, question = [message["content"] for message in messages if message["role"] == "user"]
    if not question.endswith("?"):
        return "Nice to meet you."
    return f"You said: {earlier[-1]}" if earlier else "This is where we start."


@flow
def chat(thread_id: str, text: str) -> str:
    question = {"role": "user", "content": text}
    history = agent_memory(
        "retrieve", thread_id=thread_id, max_token_estimate=2000, start_on="user", with_messages=False
    )
    reply = answer([*history.context_window, question])
    # Added together, they stay together even while another run writes to this thread.
    turn = [question, {"role": "assistant", "content": reply}]
    agent_memory("add", thread_id=thread_id, message=turn, with_messages=False)
    return reply


if __name__ == "__main__":
    print(chat("ada", "My name is Ada."))
    print(chat("ada", "What did I say?"))
    print(chat("bob", "What did I say?"))
