from datetime import UTC, datetime

import pytest

from flow_memory import InvalidInput
from flow_memory.threads.listing import matching_part
from flow_memory.threads.tools import conversation_tools
from tests.threads.test_thread import said


@pytest.fixture
def search(flow_memory):
    return conversation_tools(flow_memory, "ada", True, lambda _: None)[0]


def texts(hit):
    return [each["text"] for each in (*hit["before"], hit, *hit["after"])]


def test_a_hit_has_its_time_and_the_messages_around_it(flow_memory, search):
    thread = flow_memory.thread("t", user_id="ada")
    thread.add(said("one", "two", "three", "a refund", "five", "six", "seven"), at="2026-03-31T18:00:00Z")
    hit = search("refund", until="2026-03-31")["hits"][0]
    assert (hit["conversation"], hit["at"], hit["text"]) == ("t", "2026-03-31T18:00:00+00:00", "a refund")
    assert texts(hit) == ["two", "three", "a refund", "five", "six"]
    nothing = search("refund", since="2026-04-01", until="2026-04-30")
    assert nothing["hits"] == [] and "without dates" in nothing["note"]
    assert abs(datetime.fromisoformat(nothing["now"]) - datetime.now(UTC)).total_seconds() < 60


def test_pages_are_bounded_and_together_show_every_message(flow_memory, search):
    messages = [f"m{number}" for number in range(450)]
    flow_memory.thread("t", user_id="ada", max_messages=0).add(said(*messages), at="2026-03-01")
    pages = [search(since="2026-03-01")]
    while "next_offset" in pages[-1]:
        pages.append(search(since="2026-03-01", offset=pages[-1]["next_offset"]))
    hits = [hit for page in pages for hit in page["hits"]]
    assert {text for hit in hits for text in texts(hit)} == set(messages)
    assert len(hits) == 150 and max(len(str(page)) for page in pages) < 6100


def test_a_long_message_is_cut_to_the_part_that_matches(flow_memory, search):
    flow_memory.thread("t", user_id="ada").add(said("Filler. " * 500 + "The code is 4711. " + "Filler. " * 500))
    (hit,) = search("code")["hits"]
    assert "The code is 4711." in hit["text"] and len(hit["text"]) == 502


@pytest.mark.parametrize("before", [0, 49, 95, 333, 994])
def test_the_matching_part_has_the_word_wherever_it_is(before):
    assert "refund" in matching_part(" " * before + "refund".ljust(1000 - before), "refunds", 200)


def test_conversations_is_a_flag_or_a_list(flow_memory):
    assert [conversation_tools(flow_memory, "ada", each, print) for each in (False, [])] == [[], []]
    with pytest.raises(InvalidInput, match="conversations is a str"):
        conversation_tools(flow_memory, "ada", "langgraph", print)
    with pytest.raises(InvalidInput, match="for one user"):
        conversation_tools(flow_memory, None, True, print)


@pytest.mark.slow
async def test_mcp_offers_the_tool_while_the_user_allows_it(flow_memory):
    from mcp import Client

    from flow_memory.mcp_server import ToolServer

    for user in ("ada", "bob"):
        flow_memory.thread(user, user_id=user).add(said(f"A refund for {user}"))
    facts = flow_memory.facts("ada", "rex")
    async with Client(ToolServer(facts, [], conversations=True)) as client:
        (tool,) = (await client.list_tools()).tools
        assert tool.annotations.read_only_hint
        result = await client.call_tool(tool.name, {"query": "refund"})
        assert [hit["text"] for hit in result.structured_content["hits"]] == ["A refund for ada"]
        facts.authorize(["get_memory"])
        assert (await client.call_tool(tool.name, {})).is_error and (await client.list_tools()).tools == []
