import pytest
from prefect import flow
from prefect.events.filters import EventFilter

from flow_memory import InvalidInput
from flow_memory.nodes import agent_memory, aio
from tests.servers import wait_until

pytestmark = pytest.mark.usefixtures("flow_store")
HI = {"role": "user", "content": "my secret"}


async def test_flows_share_a_thread():
    @flow
    def first():
        return agent_memory("Add", thread_id="", message=HI).thread_id

    @flow
    async def second(thread_id):
        return await aio.agent_memory("add", thread_id=thread_id, message=[HI] * 20, max_messages=21)

    state = await second(first())
    assert (state.message_count, state.updated, state.error) == (21, True, None)


def test_an_event_follows_each_change_and_holds_no_content(client, project):
    @flow
    def talk():
        for _ in range(2):
            agent_memory("add", "t", HI, idempotency_key="x")
        for signal in ("retrieve", "clear", "clear"):
            agent_memory(signal, "t")
        agent_memory("add", "last", HI)

    def events():
        wanted = EventFilter(
            event={"name": ["flow-memory.thread.updated"]}, resource={"labels": {"flow-memory.project": project}}
        )
        found = sorted(client.read_events(wanted, limit=50).events, key=lambda event: event.occurred)
        return found if found and found[-1].payload["thread_id"] == "last" else None

    talk()
    found = wait_until(events, 60)
    assert [(event.payload["signal"], event.payload["message_count"]) for event in found] == [
        ("add", 1),
        ("clear", 0),
        ("add", 1),
    ]
    assert found[0].resource["flow-memory.thread-id"] == "t" and "secret" not in repr(found)


def test_a_repeat_without_a_thread_id_reaches_the_same_thread_only_within_its_run():
    @flow
    def start():
        return {agent_memory("add", message=HI, idempotency_key="1").thread_id for _ in range(2)}

    assert len(start() | start()) == 2


@pytest.mark.parametrize("arguments", [("add", "t"), ("retrieve", "t", HI), ("append", "t", HI), ("add", "t", {})])
def test_a_failure_fails_the_task_or_comes_back_in_error(arguments):
    with pytest.raises(InvalidInput):
        agent_memory(*arguments)
    state = agent_memory(*arguments, on_error="output")
    assert state.error.startswith("InvalidInput: ") and (state.thread_id, state.updated) == ("t", False)


def test_a_message_over_budget_is_stored_and_warned_of(caplog):
    state = agent_memory("add", "t", HI, max_token_estimate=2)
    assert (state.messages, state.context_window, state.over_budget) == ([HI], [], True)
    assert "does not fit max_token_estimate=2" in caplog.text and "secret" not in caplog.text


def test_the_node_summarizes_for_the_threads_owner(flow_store):
    @flow
    def chat(user_id):
        options = {"thread_id": "t", "user_id": user_id, "with_messages": False, "on_error": "output"}
        agent_memory("add", message=[{"role": "user", "content": text} for text in "abc"], **options)
        return agent_memory("summarize", summarizer=lambda messages: str(len(messages)), keep_last=1, **options)

    state = chat("ada")
    assert (state.summary, state.messages, len(state.context_window), state.updated) == ("2", None, 2, True)
    assert chat("bob").error.startswith("NotAllowed")
