"""The nodes, in real flows on a real Redis."""

import inspect
import logging
import os
from collections import OrderedDict, deque
from concurrent.futures import Future
from datetime import date
from http import HTTPStatus
from uuid import uuid4

import pytest
from prefect import Task, flow, task, unmapped
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import MappingMissingIterable, ParameterBindError
from prefect.futures import PrefectConcurrentFuture
from prefect.task_runners import ProcessPoolTaskRunner, ThreadPoolTaskRunner

from flow_memory import InvalidInput, ScopeUnavailable, Store, StoreUnavailable, WrongKind, nodes
from flow_memory.nodes import add_to_list, aio, current, get, increment, memory_flow, put
from flow_memory.nodes.node import _unwalked
from tests.servers import free_port

pytestmark = pytest.mark.usefixtures("flow_store")

STEPS = [
    ("put", ["text", "a"], {"if_absent": True}, True),
    ("append", ["text", "b"], {"separator": "-"}, 3),
    ("get", ["text"], {"return_as": "TEXT"}, "a-b"),
    ("remove", ["text"], {"if_value": "x"}, False),
    ("remove", ["text"], {}, True),
    ("add_to_list", ["list", [1]], {}, True),
    ("add_to_list", ["list", [1]], {"unique": True}, False),
    ("add_to_list", ["list", 2], {"max_length": 5}, True),
    ("pop_from_list", ["list"], {"end": "first"}, [1]),
    ("remove_from_list", ["list", 2], {}, True),
    ("add_to_dictionary", ["dictionary", "a", None], {"ttl": 60}, True),
    ("get_from_dictionary", ["dictionary", "a"], {"default": 1}, None),
    ("remove_from_dictionary", ["dictionary", "a"], {}, True),
    ("increment", ["n", 2], {"idempotency_key": "x"}, 2),
    ("increment", ["n", 2], {"idempotency_key": "x"}, 2),
    ("update", ["text", str.upper], {"default": "a", "history": 2}, "A"),
    ("advance", ["mark", 5], {}, 5),
    ("advance", ["mark", 4], {}, 5),
    ("wait_for_key", ["mark"], {"timeout": 30, "until": bool, "return_as": "text"}, "5"),
    ("get_many", [["mark", "none"]], {}, {"mark": 5, "none": None}),
    ("unseen", ["list", [1, 2]], {}, [1, 2]),
    ("exists", ["mark"], {}, True),
    ("keys", ["m"], {}, ["mark"]),
    ("convert_text_to_json", ["```json\n[1]\n```"], {}, [1]),
]


def test_every_action_is_a_task():
    @flow
    def steps():
        return [getattr(nodes, name)(*args, **options) for name, args, options, _ in STEPS]

    assert steps() == [step[-1] for step in STEPS]


async def test_every_action_is_an_async_task(redis_keys):
    @memory_flow
    async def steps():
        results = [await getattr(aio, name)(*args, **options) for name, args, options, _ in STEPS]
        aio.add_to_list.map("mapped", [1, 2]).wait()
        return results, sorted(await aio.current().get("mapped")), get("n")

    assert await steps() == ([step[-1] for step in STEPS], [1, 2], 2)
    assert redis_keys() == []


@pytest.mark.parametrize("name", [name for name in nodes.__all__ if hasattr(Store, name)])
def test_a_node_takes_what_the_store_takes_and_its_scope(name):
    def parameters(fn):
        return [(each.name, each.kind, each.default) for each in inspect.signature(fn).parameters.values()]

    assert isinstance(getattr(aio, name), Task)
    assert parameters(getattr(nodes, name).fn)[:-3] == parameters(getattr(Store, name))[1:]


def test_each_scope_is_shared_as_far_as_its_name_reaches(flow_store):
    def count(ticket):
        return [
            increment("n"),
            increment("n", scope="group", group_id=ticket),
            increment("n", scope="Flow"),
            increment("n", scope="flow", flow_name="first"),
            increment("n", scope="project"),
        ]

    first, second = flow(count, name="first"), flow(count, name="second")
    assert [first(7), first(8), second("7")] == [[1, 1, 1, 2, 1], [1, 1, 3, 4, 2], [1, 2, 1, 5, 3]]
    assert flow_store.scope("flow", "first").get("n") == 5


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ScopeUnavailable, "inside a flow"),
        ({"scope": "flow"}, ScopeUnavailable, "pass flow_name="),
        ({"scope": "group"}, InvalidInput, "Pass group_id="),
        ({"scope": "group", "group_id": ""}, InvalidInput, "Pass group_id="),
        ({"group_id": "a"}, InvalidInput, "Pass scope='group'"),
        ({"scope": "project", "flow_name": "a"}, InvalidInput, "Pass scope='flow'"),
        ({"scope": "global"}, InvalidInput, "Pass one of 'run'"),
    ],
)
def test_a_scope_that_cannot_be_named_says_what_to_pass(options, error, message):
    with pytest.raises(error, match=message):
        get("k", **options)


def test_nodes_are_never_cached_or_persisted():
    @flow(persist_result=True)
    def push_thrice():
        states = [add_to_list("k", "same", return_state=True) for _ in range(2)]
        states.append(add_to_list.with_options(name="renamed")("k", "same", return_state=True))
        return get("k"), [state.data.metadata.storage_key for state in states]

    items, storage_keys = push_thrice()
    assert items == ["same"] * 3
    assert not any(key and os.path.exists(key) for key in storage_keys)
    with pytest.raises(InvalidInput, match="idempotency_key"):
        put.with_options(persist_result=True)


def test_options_are_never_mapped():
    @memory_flow
    def mapped():
        put.map(["a", "b"], [[1] * 200, {"x": 1}], idempotency_key=["first", "second"]).result()
        with pytest.raises(InvalidInput, match="a different key for each"):
            add_to_list.map("list", [1, 2], idempotency_key="one")
        assert get.with_options(retries=1).map(["x", "y"], default=[1, 2]).result() == [[1, 2], [1, 2]]
        return get.map(["a", "b", "list"], default=[]).result()

    assert mapped() == [[1] * 200, {"x": 1}, []]


@task
def double(number):
    return number * 2


@task
def gather(number):
    add_to_list("gathered", number)
    return current().increment("calls")


@flow
def inner_route():
    put.submit("inner", double.submit(21)).result()


@pytest.mark.parametrize("runner", [ThreadPoolTaskRunner, pytest.param(ProcessPoolTaskRunner, marks=pytest.mark.slow)])
def test_nodes_work_submitted_with_futures_and_inside_tasks(runner, redis_keys):
    @memory_flow(task_runner=runner(max_workers=2))
    def busy():
        inner_route()
        written = [put.submit("big", [*range(300), {"deep": double.submit(2)}]), put.submit("plain", [*range(300)])]
        gather.map(double.map([1, 2, 3])).result()
        big = get.submit("big", wait_for=written)
        add_to_list.submit("unawaited", 1)
        return (
            get("inner"),
            big.result()[-1],
            len(get("plain")),
            sorted(get("gathered")),
            nodes.remove.submit("calls").result(),
        )

    assert busy() == (42, {"deep": 4}, 300, [2, 4, 6], True)
    assert redis_keys() == []


@pytest.mark.parametrize("holder", [list, tuple, set, deque, lambda items: OrderedDict(item=items[0])])
def test_prefect_is_spared_only_an_argument_that_can_hold_no_future(holder):
    plain = [{"id": uuid4(), "status": HTTPStatus.OK, "at": date.today(), "tags": ("a", [n])} for n in range(50)]
    assert _unwalked(plain).unwrap() is plain
    with_future = [*plain, {"deep": (1, holder([PrefectConcurrentFuture(uuid4(), Future())]))}]
    assert _unwalked(with_future) is with_future
    plain.append(plain)
    assert _unwalked(plain) is plain


def test_subflows_share_run_scope_at_one_look_up_each(monkeypatch):
    look_ups = []
    read = SyncPrefectClient.read_task_run

    def counted(self, task_run_id):
        if inspect.stack(0)[1].function == "_look_up":
            look_ups.append(task_run_id)
        return read(self, task_run_id)

    monkeypatch.setattr(SyncPrefectClient, "read_task_run", counted)

    @memory_flow
    def deepest():
        increment.map(["n"] * 6)
        put("name", "deepest", scope="flow")

    @task
    def between():
        deepest()

    @flow
    def middle():
        between()
        increment("n")

    @memory_flow
    def outer():
        middle()
        return get("n"), get("name", scope="flow"), get("name", scope="flow", flow_name="deepest")

    assert outer() == (7, None, "deepest")
    assert len(look_ups) == 2


def test_run_names_show_action_and_key_and_logs_no_value(caplog):
    secret = "hunter" + "2"

    @memory_flow
    def careless():
        put("card {0}", secret)
        get("card {0}")
        for failing in (
            lambda: add_to_list("card {0}", secret),
            lambda: get("card {0}", return_as=int),
            lambda: get("card {0}", return_as="json"),
            lambda: put("card {0}", [secret, b""]),
        ):
            with pytest.raises((WrongKind, InvalidInput)):
                failing()

    with caplog.at_level(logging.DEBUG, "prefect"):
        careless()
    assert {"put card {0}", "get card {0}"} <= {getattr(record, "task_run_name", "") for record in caplog.records}
    assert "WrongKind" in caplog.text and secret not in caplog.text


def test_the_task_fails_when_the_server_is_down(monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_URL", f"redis://127.0.0.1:{free_port()}")
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.2")
    state = put("k", 1, scope="project", return_state=True)
    assert state.is_failed() and isinstance(state.result(raise_on_failure=False), StoreUnavailable)


def test_a_node_that_prefect_retries_writes_once(monkeypatch, proxy, flow_store):
    monkeypatch.setenv("FLOW_MEMORY_URL", proxy.url)
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.5")
    proxy.lose_reply = lambda request: True

    def mend(*_):
        proxy.lose_reply = lambda request: False
        return True

    assert increment.with_options(retries=1, retry_condition_fn=mend)("n", scope="project") == 1
    assert proxy.lost and flow_store.scope("project").get("n") == 1


@task
def same(value):
    return value


def test_ids_are_mapped_from_futures_and_ranges(flow_store):
    @memory_flow
    def mapped():
        for ids in (same.map([0, 1]), same.submit([0, 1]), range(2), same.submit(0)):
            increment.map("n", [1, 10], scope="group", group_id=ids).result()
        for tokens in (same.map([0, 1]), same.submit([0, 1]), range(2)):
            add_to_list.map("list", ["a", "b"], idempotency_key=tokens).result()
        for tokens in ([same.submit("x"), same.submit("x")], same.submit("xy"), unmapped("x")):
            with pytest.raises(InvalidInput, match="a different key for each"):
                add_to_list.map("list", ["c", "d"], idempotency_key=tokens)
        return sorted(get("list"))

    assert mapped() == ["a", "b"]
    assert [flow_store.scope("group", number).get("n") for number in range(2)] == [14, 30]


def test_a_dictionary_is_not_taken_apart_by_map():
    row = {"id": 1, "name": "Ada"}

    @memory_flow
    def mapped():
        with pytest.raises(InvalidInput, match=r"unmapped\(value\)"):
            put.map(["a", "b"], row)
        with pytest.raises(InvalidInput, match=r"unmapped\(item\)"):
            add_to_list.map(["a", "b"], item=row)
        put.map(["a", "b"], unmapped(row)).result()
        put.map(row, row.values()).result()
        return get("b"), get("name")

    assert mapped() == (row, "Ada")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda value: put("k", value, tll=1), ParameterBindError, "'tll'"),
        (lambda value: aio.put("k", value, tll=1), ParameterBindError, "'tll'"),
        (lambda value: put.submit("k", value, 1), ParameterBindError, "too many positional"),
        (lambda value: put.map(["k"], [value], tll=1), ParameterBindError, "'tll'"),
        (lambda value: put.map("k", value), MappingMissingIterable, "nothing to map over"),
    ],
)
def test_a_call_that_does_not_fit_logs_no_value(call, error, message, caplog):
    with pytest.raises(error, match=message):
        flow(lambda: call("hunter" + "2"), name="careless")()
    assert error.__name__ in caplog.text and "hunter2" not in caplog.text
