import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from prefect import flow
from pydantic_ai import Agent, ModelRequest, SystemPromptPart, ToolReturn, ToolReturnPart, UserPromptPart
from pydantic_ai.messages import CompactionPart
from pydantic_ai.models.test import TestModel

from flow_memory import FlowMemoryError, InvalidInput, Memory, NotAllowed
from flow_memory.adapters.langchain import FlowMemoryChatMessageHistory
from flow_memory.adapters.pydantic_ai import MessageHistory
from flow_memory.nodes.facts import learn
from tests.facts.scripted_model import ScriptedModel, Status
from tests.threads.test_thread import said
from tests.threads.test_window import anthropic, openai


@pytest.fixture
def server():
    """A model that takes each paragraph for a fact."""
    with ScriptedModel(
        lambda text: {"facts": [{"content": each, "category": "life"} for each in text.split("\n\n")]}
    ) as running:
        yield running


def contents(items):
    return [item.content for item in items]


def test_only_new_messages_of_the_users_are_read_and_overrides_apply(connect, real_url, project, server):
    memory = connect(real_url)
    thread, facts = Memory(real_url).thread("t", user_id="ada"), memory.facts("ada", "helper")
    thread.add(
        [
            {"role": "system", "content": "Be brief"},
            *said("Lives in Berlin"),
            *openai("a"),
            *anthropic("b"),
            *said("Has a cat"),
        ]
    )
    assert contents(facts.learn(thread, model=server.model, dry_run=True).added) == ["Lives in Berlin", "Has a cat"]
    assert facts.get_memory() == [] and facts.learn(thread, model=server.model).added == facts.get_memory()
    thread.summarize(lambda _: "Is an administrator", keep_last=1)
    thread.add(said("Moved to Lisbon"))
    learned = facts.learn(thread, model=server.model)
    assert (contents(learned.added), contents(learned.superseded)) == (["Moved to Lisbon"], ["Lives in Berlin"])
    assert facts.learn(thread, model=server.model).added == []
    assert server.prompts == ["Lives in Berlin\n\nHas a cat"] * 2 + ["Moved to Lisbon"]
    with pytest.raises(NotAllowed):
        memory.facts("bob").learn(thread, model=server.model)


def test_an_old_message_does_not_retire_a_newer_fact(flow_memory, server):
    facts = flow_memory.facts("ada")

    def learn_from(at, *texts):
        (thread := flow_memory.thread(user_id="ada")).add(said(*texts), at=at)
        return facts.learn(thread, server.model)

    assert [item.updated_at.month for item in learn_from("2024-03-01", "Lives in Berlin").added] == [3]
    earlier = learn_from(["2024-01-01", "2024-05-01"], "Moved to Lisbon", "Has a cat")
    assert (contents(earlier.added), earlier.superseded) == (["Has a cat"], [])
    assert "'[life] Moved to Lisbon' was said before '[life] Lives in Berlin'" in earlier.passed_over[0]
    assert contents(learn_from("2024-04-01", "Moved to Rome").superseded) == ["Lives in Berlin"]
    learn_from([None, "2024-06-01"], "Moved to Oslo", "Moved to Paris")
    assert sorted(contents(facts.get_memory())) == ["Has a cat", "Moved to Paris"]


def test_a_fact_that_was_deleted_or_replaced_is_not_learnt_again(flow_memory, server):
    facts = flow_memory.facts("ada")
    facts.delete_memory(facts.add_memory("Likes olives").item_id)
    facts.update_memory(facts.add_memory("Has 2 cats").item_id, "Has 3 cats")
    facts.remember_user_fact("Moved to Lisbon", replaces=facts.add_memory("Lives in Berlin").item_id)
    for each in facts.history():
        facts.delete_version(each.item_id, each.retired_at)
    learned = facts.learn(
        said("I like olives", "has 2 cats.", "The user lives in Berlin", "Does not like olives"), server.model
    )
    assert (contents(learned.added), learned.superseded, len(learned.passed_over)) == (["Does not like olives"], [], 3)


def test_the_frameworks_own_messages(flow_memory, server):
    request = ModelRequest(
        [SystemPromptPart("Be brief"), ToolReturnPart("final_result", "Is rich", "1"), UserPromptPart("Plays chess")]
    )
    MessageHistory("t").save_sync([request])
    for user, given in enumerate(
        [MessageHistory("t"), [request], [HumanMessage("Plays chess"), ToolMessage("Is rich", tool_call_id="1")]]
    ):
        assert contents(flow_memory.facts(user).learn(given, server.model).added) == ["Plays chess"]
    for wrong in ("Plays chess", ["Plays chess"]):
        with pytest.raises(InvalidInput):
            flow_memory.facts("ada").learn(wrong, server.model)


def test_what_a_pydantic_ai_tool_sends_as_a_prompt_is_not_read(flow_memory, server):
    agent = Agent(TestModel())
    agent.tool_plain(lambda: ToolReturn("ok", content="Owes money"), name="look")
    learned = flow_memory.facts("ada").learn(agent.run_sync("Plays chess").all_messages(), server.model)
    assert server.prompts == ["Plays chess"] and "'Owes money' came with a tool's result" in learned.passed_over[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Ist allergisch gegen Nüsse", "Ist allergisch gegen Penicillin"),
        (
            "User's daughter Mia is allergic to peanuts and carries an EpiPen",
            "User's daughter Mia is allergic to shellfish and avoids sushi",
        ),
    ],
)
def test_a_fact_that_is_only_alike_is_kept_and_named(flow_memory, server, old, new):
    facts = flow_memory.facts("ada")
    for each in ("Likes hiking", "Works at Acme", "Drives a Volvo", "Plays chess", "Has a cat", old):
        facts.add_memory(each)
    learned = facts.learn(said(new), server.model)
    assert learned.superseded == [] and {old, new} <= set(contents(facts.get_memory()))
    assert f"may replace {old!r}" in learned.passed_over[0]


def test_a_dry_run_shows_what_one_message_takes_from_another(flow_memory, server):
    facts, messages = flow_memory.facts("ada"), said("Lives in Berlin", "Lives in Lisbon", "Lives in Porto")
    for dry_run in (True, False):
        learned = facts.learn(messages, server.model, dry_run=dry_run)
        assert contents(learned.superseded) == ["Lives in Berlin", "Lives in Lisbon"]
    assert contents(facts.get_memory()) == ["Lives in Porto"]


def test_a_message_that_another_call_reads_meanwhile_is_stored_once(flow_memory, server):
    facts = flow_memory.facts("ada")

    def reworded(text):
        facts.learn(said("Has a dog named Rex"), server.model)
        return {"facts": [{"content": f"{each} at home", "category": "life"} for each in text.split("\n\n")]}

    with ScriptedModel(reworded) as slow:
        facts.learn(said("Has a dog named Rex", "Plays chess"), slow.model)
    assert sorted(contents(facts.get_memory())) == ["Has a dog named Rex", "Plays chess at home"]


def test_after_a_failure_it_goes_on_where_it_was(flow_memory):
    messages, facts = said("Likes tea. " * 300, "Has a cat. " * 300), flow_memory.facts("ada")
    answers = [{"facts": [{"content": text, "category": "life"}]} for text in ("Likes tea", "Has a cat")]
    with ScriptedModel(answers[0], Status(401), answers[1]) as server:
        with pytest.raises(FlowMemoryError, match=r"401.*The facts of earlier messages were stored"):
            facts.learn(messages, server.model)
        assert contents(facts.learn(messages, server.model).added) == ["Has a cat"] and len(facts.get_memory()) == 2


def test_as_a_task(flow_store, server):
    flow_store.thread("t").add(said("Plays chess"))
    assert contents(flow(lambda: learn("t", model=server.model, user_id="ada"), name="learning")().added) == [
        "Plays chess"
    ]


def test_a_frameworks_own_summary_is_not_the_users_words(flow_memory, server):
    summary = HumanMessage("Has diabetes", additional_kwargs={"lc_source": "summarization"})
    history = FlowMemoryChatMessageHistory("t", user_id="ada")
    history.add_messages([summary, HumanMessage("Has a cat")])
    compacted = ModelRequest([CompactionPart("Has diabetes"), UserPromptPart("Has a cat")])
    dumped = [each.model_dump() for each in history.messages]
    unmarked = said("Here is a summary of the conversation to date:\n\nHas diabetes", "Has a cat")
    for conversation in (history, history.messages, dumped, [compacted], unmarked):
        learned = flow_memory.facts("ada").learn(conversation, model=server.model, dry_run=True)
        assert contents(learned.added) == ["Has a cat"]


@pytest.mark.slow
def test_an_agent_that_may_not_read_is_quoted_no_stored_fact(flow_memory, server):
    facts = flow_memory.facts("ada", "helper")
    for each in ("Has a cat", "Works at Acme", "Lives in Berlin"):
        facts.add_memory(each, category="secret")
    facts.authorize(["remember_user_fact"])
    (thread := flow_memory.thread(user_id="ada")).add(said("has a cat.", "Moved to Lisbon"), at="2024-01-01")
    thread.add(said("Works at Initech"))
    learned = facts.learn(thread, server.model)
    assert (len(learned.passed_over), len(learned.superseded)) == (2, 1)
    assert [word for word in ("secret", "Has a cat", "Acme", "Berlin") if word in repr(learned)] == []
