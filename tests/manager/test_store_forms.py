"""The store's forms, on keys that change under them and with text that is not what was meant."""

import pytest

from flow_memory import Memory, StoreUnavailable
from tests.manager.serving import words
from tests.servers import RedisServer

SCOPE = "/store/group/g"
KEY = f"{SCOPE}/keys/k"
REGARDLESS = 'name="regardless"'


@pytest.fixture
def store(memory, on_each_store):
    return memory.scope("group", "g")


@pytest.mark.parametrize(
    ("address", "shape", "typed", "result"),
    [
        (f"{KEY}/edit", int, {"value": "0"}, 0),
        (f"{KEY}/edit?item=a", lambda count: {"a": count}, {"value": "0"}, {"a": 0}),
        (f"{KEY}/remove?item=a", lambda count: {"a": count}, {}, {}),
        (f"{KEY}/remove", int, {}, None),
        (f"{KEY}/remove", lambda count: [count], {}, None),
        (f"{SCOPE}/clear", int, {}, None),
    ],
)
def test_a_busy_key_is_changed_whatever_it_holds_now(operator, store, address, shape, typed, result):
    store.put("k", shape(1))
    asked = operator.get(address)
    store.put("k", shape(2))
    again = operator.answer(asked, **typed)
    assert again.status_code == 409 and REGARDLESS in again.text and REGARDLESS not in asked.text
    store.put("k", shape(3))
    assert operator.answer(again, **typed, regardless="on").status_code == 200
    assert store.get("k") == result


def test_a_busy_key_is_reverted(operator, store):
    for value in (1, 2):
        store.put("k", value, history=9)
    asked = operator.get(operator.link(operator.get(f"{KEY}/history"), "Revert"))
    store.put("k", 3, history=9)
    operator.answer(asked, regardless="on")
    assert [each.value for each in store.history("k")] == [1, 3, 2, 1]


def test_whatever_it_holds_now_goes_no_further_than_what_was_asked(operator, store):
    store.put("k", 1)
    store.put("list", ["a", "b"])
    edit, item, every = map(operator.get, (f"{KEY}/edit", f"{SCOPE}/keys/list/remove?index=0", f"{SCOPE}/clear"))
    store.remove("k")
    store.pop_from_list("list", end="first")
    store.put("new", 1)
    assert {operator.answer(asked, value="5", regardless="on").status_code for asked in (edit, item, every)} == {409}
    assert store.get_many(store.keys()) == {"list": ["b"], "new": 1}


def test_a_busy_keys_expiry_is_set_and_cleared(operator, store):
    store.put("k", 1)
    for typed, regardless in [({"amount": "2", "unit": "days"}, "on"), ({"never": "on"}, "never")]:
        asked = operator.get(f"{KEY}/expiry")
        store.increment("k")
        again = operator.answer(asked, **typed)
        assert "has been written to" in again.text and operator.hidden(again, "regardless") == regardless
        store.increment("k")
        operator.answer(again, amount="2", unit="days", regardless=regardless)
        assert (store.info("k").expires_at is None) == (regardless == "never")


@pytest.mark.parametrize(("old", "new"), [(None, 600), (600, None), (600, 900)])
def test_an_expiry_that_was_changed_meanwhile_is_not_overwritten(operator, store, old, new):
    store.put("k", 1, ttl=old)
    asked = operator.get(f"{KEY}/expiry")
    store.expire("k", new)
    again = operator.answer(asked, amount="7", unit="days")
    assert again.status_code == 409 and "expiry has changed" in again.text and "7 days" not in operator.get(KEY).text
    assert "Expires in 7 days" in words(operator.answer(again, amount="7", unit="days"))


def test_an_item_that_was_popped_has_gone_although_an_equal_one_is_left(operator, store):
    store.put("k", ["sync", "a", "sync"])
    listed = operator.get(KEY)
    remove, edit = (operator.get(f"{KEY}/{action}?index=0") for action in ("remove", "edit"))
    store.pop_from_list("k", end="first")
    assert "This item has gone" in operator.answer(remove).text
    assert operator.answer(edit, value="mine").status_code == 409
    link = operator.link(listed, r'<svg class="icon" aria-hidden="true"><use href="#i-delete')
    assert operator.get(link).status_code == 404 and store.get("k") == ["a", "sync"]


def test_spaces_around_a_name_make_no_look_alike(operator, store):
    store.put("dark_mode", True)
    store.put("k", {"a": 1})
    for name in ("dark_mode ", "\xa0dark_mode", "dark_mode\u200b"):
        assert "of that name already" in operator.post(f"{SCOPE}/new", data={"key": name, "value": "x"}).text
    assert "with this key already" in operator.post(f"{KEY}/add", data={"item": "a ", "value": "x"}).text
    assert "spaces around its name were left out" in operator.post(f"{SCOPE}/new", data={"key": " a b "}).text
    assert store.keys() == ["a b", "dark_mode", "k"]
    store.put("dark_mode ", False)
    assert ">dark_mode␣<" in operator.get(SCOPE).text


def test_a_pasted_search_ignores_the_spaces_around_it(memory, operator, store):
    store.put("dark_mode", ["dark_mode"])
    store.put("a b", 1)
    memory.scope("flow", "dark_mode").put("k", 1)
    memory.thread("dark_mode").add({"role": "user", "content": "Hello"})
    for address in (SCOPE, f"{SCOPE}/keys/dark_mode", "/store", "/store/search", "/threads"):
        found = operator.get(address, params={"q": " dark_mode\t"})
        assert 'class="card empty"' not in found.text and operator.hidden(found, "q") == "dark_mode"
    assert ">a b<" in (spaced := operator.get(f"{SCOPE}?q=+").text) and ">dark_mode<" not in spaced


def test_text_that_looks_like_another_type_gets_a_hint(operator, store):
    store.put("k", [])
    store.put("flag", "on")
    for answer in (
        operator.post(f"{SCOPE}/new", data={"key": "new", "type": "text", "value": "false"}),
        operator.post(f"{KEY}/add", data={"type": "text", "value": "false"}),
        operator.edit(f"{SCOPE}/keys/flag/edit", value="false"),
    ):
        assert "It is the text “false”, which a flow's “if” takes as true." in words(answer)
    for kind, value in [("boolean", "false"), ("text", "falsehood"), ("text", "007")]:
        assert "It is the text" not in operator.post(f"{KEY}/add", data={"type": kind, "value": value}).text


@pytest.fixture
def own_redis(tmp_path, client_of, monkeypatch):
    """A Redis that the test may fill or freeze, its store with a list, and the operator."""
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.5")
    with RedisServer(tmp_path) as server:
        memory = Memory(server.url)
        memory.scope("group", "g").put("k", ["a"])
        yield server, memory.scope("group", "g"), client_of(memory).signed_in(None)


def test_an_item_that_a_full_redis_refuses_is_given_back(own_redis):
    server, store, operator = own_redis
    server.client.config_set("maxmemory", 1)
    refused = operator.post(f"{KEY}/add", data={"value": "Long <thought>"})
    assert "out of memory" in refused.text and "Long &lt;thought&gt;</textarea>" in refused.text
    assert operator.get("/status").status_code == 200 and store.get("k") == ["a"]
    assert "Item removed." in operator.edit(f"{KEY}/remove?index=0").text and store.get("k") == []


@pytest.mark.slow
def test_an_item_is_given_back_when_redis_hangs_and_sending_it_again_adds_it_once(own_redis, monkeypatch):
    server, store, operator = own_redis
    form = {"value": "Long thought", "sending": operator.hidden(operator.get(f"{KEY}/add"), "sending")}
    operator.post(f"{KEY}/add", data={"value": "b", "sending": "loads the script"})
    backend = operator.app.state.memory._backend
    perform = backend.perform

    def hang_at_the_write(request):
        if request.commands[-1].op != "push":
            return perform(request)
        with server.frozen(), pytest.raises(StoreUnavailable) as refusal:
            perform(request)
        raise refusal.value

    with monkeypatch.context() as hanging:
        hanging.setattr(backend, "perform", hang_at_the_write)
        hung = operator.post(f"{KEY}/add", data=form)
    assert hung.status_code == 503 and "Long thought</textarea>" in hung.text and "may have been saved" in hung.text
    for _ in range(2):
        operator.post(f"{KEY}/add", data={**form, "sending": operator.hidden(hung, "sending")})
    assert store.get("k") == ["a", "b", "Long thought"]
    with server.frozen():
        down, start = operator.post(f"{KEY}/add", data=form), operator.get("/status")
    assert "Long thought</textarea>" in down.text and start.status_code == 503
    assert operator.get(operator.link(start, "Try again")).status_code == 200
