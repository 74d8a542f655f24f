import re

import pytest

from flow_memory.facts.permissions import TOOL_NAMES
from flow_memory.manager.routes import threads
from tests.manager.conftest import Client
from tests.threads.test_thread import said


@pytest.fixture
def talks(memory):
    memory.thread("a-old", user_id="ada").add(said("About <my> kettle", "A refund, please"), at="2026-03-01")
    memory.thread("b-new", user_id="ada", storage_key="other").add(said("About a lamp"), at="2026-05-01")
    memory.thread("c-bobs", user_id="bob").add(said("A refund for Bob"), at="2026-04-01")
    return memory


def listed(client, **query):
    return re.findall(r'<th scope="row"><a [^>]*>([^<]*)', client.get("/threads", params=query).text)


def test_the_newest_thread_comes_first_with_its_time_and_first_line(talks, operator):
    assert listed(operator) == ["b-new", "c-bobs", "a-old"]
    page = operator.get("/threads").text
    assert "About &lt;my&gt; kettle" in page and "2026-03-01 00:00:00 UTC" in page


def test_a_search_covers_messages_and_names_and_a_user_finds_only_their_own(talks, operator):
    assert sorted(listed(operator, q="refund")) == ["a-old", "c-bobs"]
    assert (listed(operator, q="b-ne"), listed(operator, q="about", key="other")) == (["b-new"], ["b-new"])
    ada = Client(talks).signed_in("ada")
    assert (listed(ada, q="refund"), listed(ada, q="bob")) == (["a-old"], [])
    assert ada.get("/threads/agent-memory/c-bobs/said/any").status_code == 404


def test_a_match_opens_the_page_that_has_it(memory, operator):
    memory.thread("t", max_messages=0).add(said("Hello", "A refund", *["More"] * 49))
    found = operator.get("/threads?q=refund")
    opened = operator.get(operator.link(found, "<strong>User"))
    assert opened.url.fragment == "message-2" and "A refund" in opened.text and "Page 1 of 2" in opened.text
    memory.thread("t").add(said("One more"))
    assert "Page 2 of 2" in operator.get(operator.link(found, "<strong>User")).text


def test_very_many_threads_are_read_only_when_asked(talks, operator, monkeypatch):
    monkeypatch.setattr(threads, "_READ_UP_TO", 2)
    assert (listed(operator), listed(operator, q="kettle")) == (["a-old", "c-bobs", "b-new"], [])
    assert "a-old" in operator.get(operator.link(operator.get("/threads?q=kettle"), "Sort by time")).text


def test_an_earlier_choice_of_tools_leaves_the_search_of_conversations_off(memory):
    memory.facts("ada", "rex").get_memory()
    ada, is_on = Client(memory).signed_in("ada"), 'name="search_conversations" checked'
    assert is_on in ada.get("/tools?agent=rex").text
    memory.facts("ada", "rex").authorize(TOOL_NAMES)
    page = ada.get("/tools?agent=rex")
    assert is_on not in page.text
    ada.answer(page, search_conversations="on")
    assert memory.facts("ada", "rex").authorized() == ["search_conversations"]
