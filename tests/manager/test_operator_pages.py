import html
import re

import pytest

from flow_memory import Memory
from flow_memory.manager.run_links import run_url
from flow_memory.store.editor.scope import ScopeEditor, digest
from tests.leases import wait_for_renewal
from tests.manager.serving import words
from tests.threads.test_thread import said

KEYS = "/store/group/g/keys"


@pytest.fixture
def store(memory, on_each_store):
    return memory.scope("group", "g")


def ms_left(store, key):
    return ScopeEditor(store).entry(key).ms_left


def walk(client, address, pattern):
    """What matches on each page, following Next."""
    pages = []
    while address:
        text = client.get(address).text
        pages.append(re.findall(pattern, text))
        address = (found := re.search(r'rel="next" href="([^"]*)"', text)) and html.unescape(found[1])
    return pages


def test_pages_show_each_key_and_item_once(operator, store):
    names = [f"n{number:03}" for number in range(100)]
    with store.batch() as batch:
        for name in names:
            batch.put(name, 1)
    with store.once("claims", "item"):
        store.put("~own", 1)
        assert walk(operator, "/store/group/g", r'">([^<]*)</a></th>') == [names[:50], names[50:], ["~own"]]
    assert walk(operator, "/store/group/g?q=n09", r">(n\d+)<") == [names[90:]]
    store.put("list", names)
    store.put("dictionary", dict.fromkeys(names, 0))
    assert walk(operator, f"{KEYS}/list", r"#34;(n\d+)") == [names[:50], names[50:]]
    assert walk(operator, f"{KEYS}/dictionary", r">(n\d+)<") == [names[:50], names[50:]]
    assert walk(operator, f"{KEYS}/dictionary?q=n077", r">(n\d+)<") == [["n077"]]


def test_an_edit_keeps_type_and_expiry(operator, store):
    for old, typed, new in [
        ("007", "008", "008"),
        ("a", '{"b": 1}', '{"b": 1}'),
        ("a\r\nb", '"a\\r\\nc"', "a\r\nc"),
        (1, "9007199254740993", 9007199254740993),
        (1.5, "2", 2.0),
        (True, "false", False),
        (None, "[1]", [1]),
    ]:
        store.put("k", old, ttl=500)
        assert operator.edit(f"{KEYS}/k/edit", value=typed).status_code == 200
        assert repr(store.get("k")) == repr(new) and 400_000 < ms_left(store, "k") <= 500_000
    for old, typed in [(1, "1.5"), (1, "true"), (1, "007"), (1, "9" * 30), (True, "1"), (1.5, "NaN")]:
        store.put("k", old)
        answer = operator.edit(f"{KEYS}/k/edit", value=typed)
        assert answer.status_code == 422 and f'value="{typed}"' in answer.text and store.get("k") == old


def test_an_edit_keeps_a_run_keys_lease(memory, operator, monkeypatch, on_each_store):
    monkeypatch.setenv("FLOW_MEMORY_RUN_TTL", "300")
    run = Memory(memory._settings.url).scope("run", "r")
    for value, place in [("a", ""), (["a"], "?index=0"), ({"x": "a"}, "?item=x")]:
        run.put("k", value)
        operator.edit(f"/store/run/r/keys/k/edit{place}", value="b")
        assert "b" in repr(run.get("k")) and 200_000 < ms_left(run, "k") < 305_000
    operator.edit("/store/run/r/keys/k/remove?item=x")
    assert run.get("k") == {} and 200_000 < ms_left(run, "k") < 305_000
    operator.post("/store/run/r/keys/k/expiry", data={"never": "on"})
    assert ms_left(run, "k") is not None


def test_items_change_in_place(operator, store):
    store.put("list", ["a", "b", "a", "c"], ttl=500)
    store.put("dictionary", {"": 1, "x": 2, "y": 3}, ttl=500)
    operator.edit(f"{KEYS}/list/edit?index=1", value="B")
    operator.edit(f"{KEYS}/list/remove?index=2")
    assert store.get("list") == ["a", "B", "c"]
    operator.edit(f"{KEYS}/list/remove?index=1")
    operator.edit(f"{KEYS}/dictionary/edit?item=", value="7")
    operator.edit(f"{KEYS}/dictionary/remove?item=x")
    assert store.get("list") == ["a", "c"] and list(store.get("dictionary").items()) == [("", 7), ("y", 3)]
    assert ms_left(store, "list") and ms_left(store, "dictionary")


def test_what_changed_meanwhile_is_a_conflict(operator, store):
    for old, new, action in [
        ("a", "theirs", "edit"),
        ("a", ["a"], "edit"),
        (["a", "b"], ["b"], "edit?index=0"),
        (["a", "b"], ["b"], "remove?index=0"),
        ({"x": "a"}, {}, "edit?item=x"),
    ]:
        store.put("k", old)
        seen = operator.hidden(operator.get(f"{KEYS}/k/{action}"), "seen")
        store.put("k", new)
        assert operator.post(f"{KEYS}/k/{action}", data={"seen": seen, "value": "mine"}).status_code == 409
        assert store.get("k") == new


def test_a_write_during_the_edit_of_a_list_is_not_lost(store, monkeypatch):
    store.put("k", ["a", "b"])
    perform = store._backend.perform

    def interleaved(request):
        if request.commands[-1].op == "splice":
            store.add_to_list("k", "c")
        return perform(request)

    monkeypatch.setattr(store._backend, "perform", interleaved)
    ScopeEditor(store).edit("k", 0, digest(b'"a"'), "A")
    assert store.get("k") == ["A", "b", "c"]


def test_expiry_is_changed_and_keys_are_removed(operator, store):
    store.put("k", 1)
    store.put("other", 1)
    for amount in ["0", "soon", "nan", "1e99"]:
        assert operator.post(f"{KEYS}/k/expiry", data={"amount": amount, "unit": "days"}).status_code == 422
    assert "Expires in 2 hours" in words(operator.post(f"{KEYS}/k/expiry", data={"amount": "2", "unit": "hours"}))
    assert "This key expires in 2 hours" in words(operator.get(f"{KEYS}/k/expiry"))
    operator.post(f"{KEYS}/k/expiry", data={"never": "on"})
    assert ms_left(store, "k") is None
    assert "Remove this key?" in operator.get(f"{KEYS}/k/remove").text
    operator.post(f"{KEYS}/k/remove")
    assert "Remove the 1 key of this scope?" in operator.get("/store/group/g/clear").text and store.keys() == ["other"]
    operator.post("/store/group/g/clear")
    assert store.keys() == []


def test_a_key_of_any_type_is_created_and_none_is_replaced(operator, store):
    for kind, typed, value in [
        ("text", "007\r\n", "007"),
        ("text", "a\r\nb\r\n", "a\nb\n"),
        ("number", "1.5", 1.5),
        ("boolean", "true", True),
        ("list", "", []),
        ("dictionary", '{"a": 1}', {"a": 1}),
        ("any JSON", "null", None),
    ]:
        store.remove("k")
        operator.post("/store/group/g/new", data={"key": "k", "type": kind, "value": typed})
        assert store.get("k", default="missing") == value
    good = {"kind": "group", "name": "g", "key": "new", "type": "number", "value": "1", "unit": "days"}
    for bad in [{"key": "k"}, {"key": ""}, {"key": "k" * 513}, {"value": "[]"}, {"amount": "0"}, {"kind": "facts"}]:
        assert operator.post("/store/new", data=good | bad).status_code == 422
    assert store.keys() == ["k"] and store.get("k") is None


def test_locks_and_receipts_outlast_the_keys_until_the_scope_is_cleared(operator, store):
    store.put("k", 1, idempotency_key="once")
    with store.lock("held"):
        assert "1 key removed." in operator.edit("/store/group/g/clear").text
        assert "<strong>held</strong>" in operator.get("/store/group/g").text
    assert "Scope cleared." in operator.edit("/store/group/g/clear").text
    store.put("k", 2, idempotency_key="once")
    assert store.get("k") == 2


def test_a_search_across_scopes_shows_each_key_once(memory, operator, on_each_store):
    for kind, name in [("project", None), ("group", "a/b"), ("group", "c"), ("deployment", "f/d")]:
        with memory.scope(kind, name).batch() as batch:
            for number in range(30):
                batch.put(f"{kind}-File-{number}", 1)
            batch.put("other", 1)
    pages = walk(operator, "/store/search?q=fILE", r'href="(/store/[^"?]*/keys/[^"?]*)')
    assert list(map(len, pages)) == [50, 50, 20] and len({link for page in pages for link in page}) == 120


@pytest.mark.parametrize(
    ("ui", "api", "pages"),
    [
        ("https://prefect.example/", "http://localhost:4200/api", "https://prefect.example"),
        ("", "http://me:secret@localhost:4200/api/", "http://localhost:4200"),
        (
            "",
            "https://api.prefect.cloud/api/accounts/a/workspaces/w",
            "https://app.prefect.cloud/account/a/workspace/w",
        ),
        ("javascript:go()", "", None),
        ("", "", None),
    ],
)
def test_a_run_is_linked_where_prefects_address_is_set(monkeypatch, ui, api, pages):
    monkeypatch.setenv("PREFECT_UI_URL", ui)
    monkeypatch.setenv("PREFECT_API_URL", api)
    assert run_url("r") == (pages and f"{pages}/runs/flow-run/r")


def test_a_thread_opens_at_its_newest_messages(memory, operator, on_each_store):
    memory.thread("a/b", max_messages=0).add([{"role": "user", "content": f"m{number}"} for number in range(60)])
    assert "60 messages" in operator.get("/threads").text
    pages = walk(operator, "/threads/agent-memory/a~2Fb", r">m(\d+)<")
    assert [list(map(int, page)) for page in pages] == [list(range(10, 60)), list(range(10))]
    assert "Storage key: agent-memory\nThread: a/b" in operator.get("/threads/agent-memory/a~2Fb/delete").text
    operator.post("/threads/agent-memory/a~2Fb/delete")
    assert memory.threads() == []


def test_clearing_a_scope_is_asked_again_if_a_lock_was_taken_meanwhile(operator, store):
    address = "/store/group/g/clear"
    asked = operator.get(address)
    with store.lock("deploy"):
        again = operator.post(address, data={"seen": operator.hidden(asked, "seen")})
        assert again.status_code == 409 and "Lock: deploy" in again.text
        assert "<strong>deploy</strong>" in operator.get("/store/group/g").text
    with store.lock("deploy"):
        assert operator.post(address, data={"seen": operator.hidden(again, "seen")}).status_code == 409


@pytest.mark.slow
def test_a_lock_that_is_renewed_does_not_change_the_question(operator, store, quick_renewals):
    with store.lock("deploy"):
        asked = operator.get("/store/group/g/clear")
        wait_for_renewal(store, "~lock:")
        assert operator.hidden(operator.get("/store/group/g/clear"), "seen") == operator.hidden(asked, "seen")


def test_an_expiry_is_asked_again_if_the_key_was_replaced(operator, store):
    store.put("k", "old")
    typed = {"amount": "7", "unit": "days"}
    asked = operator.get(f"{KEYS}/k/expiry")
    store.remove("k")
    store.put("k", "new")
    again = operator.post(f"{KEYS}/k/expiry", data={**typed, "seen": operator.hidden(asked, "seen")})
    assert (again.status_code, operator.hidden(again, "amount"), ms_left(store, "k")) == (409, "7", None)
    operator.post(f"{KEYS}/k/expiry", data={**typed, "seen": operator.hidden(again, "seen")})
    assert ms_left(store, "k")


def test_a_link_to_a_message_follows_it_as_the_thread_moves_on(memory, operator, on_each_store):
    thread = memory.thread("t", max_messages=2)
    thread.add(said("first", "x" * 20_000 + " the end"))
    link = html.unescape(re.search(r'href="([^"]*)">Show all', operator.get("/threads/agent-memory/t").text)[1])
    thread.add(said("third"))
    assert "the end" in operator.get(link).text
    assert "third" in operator.get("/threads/agent-memory/t/messages/2").text
    thread.add(said("fourth"))
    gone = operator.get(link)
    assert gone.status_code == 404 and "no longer there" in gone.text


def test_what_was_typed_is_given_back_if_its_target_has_gone(operator, ada, store):
    item = {"type": "text", "value": "Long <thought>"}
    gone = operator.post(f"{KEYS}/k/add", data=item)
    store.put("k", 1)
    replaced = operator.post(f"{KEYS}/k/add", data=item)
    no_agent = ada.post("/facts?agent=gone", data={"content": "Long <thought>"})
    for response, status in [(gone, 404), (replaced, 409), (no_agent, 404)]:
        assert response.status_code == status and "Long &lt;thought&gt;</textarea>" in response.text
    confirmed = operator.post("/threads/agent-memory/gone/delete", data={"seen": "old"})
    assert confirmed.status_code == 404 and "What you typed" not in confirmed.text
