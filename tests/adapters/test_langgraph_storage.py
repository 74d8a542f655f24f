import random
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import add_messages

from flow_memory import Memory
from flow_memory.adapters.langgraph import FlowMemorySaver
from flow_memory.admin.backup import backup
from flow_memory.admin.restore import restore
from flow_memory.engine.plans import follow
from flow_memory.engine.transactions import fetch, scan
from flow_memory.threads import checkpoint_pruning, checkpoints
from flow_memory.threads.graph_cache import cache_of
from flow_memory.threads.graph_state import last_step_time, timed_messages
from flow_memory.threads.keys import CHECKPOINT_KEYS, thread_namespace
from flow_memory.threads.pieces import Pieces, joined, whole
from tests.adapters.test_langgraph import agent, config, graph
from tests.servers import wait_until

CHAT = {"messages": Annotated[list, add_messages]}
SERDE = JsonPlusSerializer()


@pytest.fixture
def memory(tmp_path):
    return Memory(f"sqlite:///{tmp_path}/memory.db")


@pytest.fixture
def clock(monkeypatch):
    """Holds the saver's time, in seconds."""
    seconds = [0]
    monkeypatch.setattr(checkpoints, "_now", lambda: seconds[0] * 1000)
    return seconds


def text(seed, size=700):
    return random.Random(seed).randbytes(size // 2).hex()


def said(name, size=700):
    return HumanMessage(text(name, size), id=name)


def chat(saver, fields=CHAT):
    return graph(saver, fields, listen=lambda _: {})


def read(memory, plan, *arguments):
    return follow(memory._backend, plan(thread_namespace(memory._settings, "langgraph", "t"), *arguments))


def stored_bytes(memory):
    return sum(len(name) + len(json) for key in CHECKPOINT_KEYS for name, json in read(memory, scan, key).items())


def seconds(memory):
    return [at and at.timestamp() for _, at in read(memory, timed_messages)]


def ids(state):
    return [message.id for message in state.values["messages"]]


def test_any_value_is_put_together_exactly():
    chance = random.Random(1)

    def value(depth):
        kind = chance.randrange(8 if depth else 5)
        if kind < 5:
            size = chance.choice([0, 10, 300, 3000])
            return [text(size, size), chance.randbytes(size), [0.1] * size, [""] * size, said("a", size)][kind]
        items = [value(depth - 1) for _ in range(chance.choice([1, 3, 12]))]
        return [items, {(at, "key"): item for at, item in enumerate(items)}, AIMessage("", extra=items)][kind - 5]

    for _ in range(25):
        pieces, serialised = Pieces(), SERDE.dumps_typed([value(2), value(1)])
        assert joined(pieces.stored("any", serialised), pieces.contents) == serialised


def test_a_list_that_goes_on_from_an_earlier_one_is_cut_as_if_it_were_new():
    chance, items, earlier = random.Random(3), [], Pieces()
    for number in map(str, range(120)):
        added = [said(number), said(number, 3000), {"rows": [text(number + at) for at in "abcd"]}, "yes", 1.5]
        items = items[chance.random() < 0.1 :] + chance.sample(added, chance.choice([0, 1, 1, 3]))
        serialised, resumed, new = SERDE.dumps_typed(items), Pieces(earlier.cuts), Pieces()
        assert resumed.stored("list", serialised) == new.stored("list", serialised)
        assert resumed.contents == new.contents
        earlier = resumed


def test_a_run_reads_only_the_pieces_that_this_process_did_not_store(memory, monkeypatch):
    steps, fetched = chat(FlowMemorySaver(memory)), []
    monkeypatch.setattr("flow_memory.threads.pieces.fetch", lambda *given: fetched.extend(given[2]) or fetch(*given))
    for names in ("abcd", "e", "f"):
        steps.invoke({"messages": [said(name) for name in names]}, config(user_id="ada"))
    assert not fetched
    memory.forget_user("bob")  # empties the process's caches of graphs, which may hold that user's expired threads
    assert ids(steps.get_state(config())) == list("abcdef") and len(fetched) == 6


@pytest.mark.parametrize("item", [said, text, lambda name: {"role": "user", "content": name}])
def test_a_change_anywhere_in_a_long_list_makes_few_new_pieces(item):
    items, pieces = [item(str(number)) for number in range(1000)], Pieces()
    pieces.stored("any", SERDE.dumps_typed({"nested": items}))
    for changed in ([*items, item("new")], items[1:], [*items[:500], item("new"), *items[501:]]):
        before = set(pieces.contents)
        stored = pieces.stored("any", SERDE.dumps_typed({"nested": changed}))
        assert len(str([stored, *(pieces.contents[name] for name in set(pieces.contents) - before)])) < 6000


@pytest.mark.slow
def test_edits_removals_forks_and_subgraphs_give_the_history_of_langgraphs_own_saver(real_url, project):
    def history(saver):
        def answer(state):
            return {"messages": [AIMessage(text(state["messages"][-1].id), id=state["messages"][-1].id + "+")]}

        chance, steps = random.Random(2), graph(saver, CHAT, inner=graph(None, CHAT, answer=answer))
        state = steps.invoke({"messages": [said(f"first {number}") for number in range(30)]}, config())
        for turn in map(str, range(10)):
            states = [each for each in steps.get_state_history(config(), limit=12) if not each.next]
            state = chance.choice(states) if chance.random() < 0.3 else states[0]
            edited, removed = chance.sample(ids(state), 2)
            change = [HumanMessage(text(f"edit {turn}"), id=edited), RemoveMessage(removed)]
            if chance.random() < 0.5:
                steps.invoke({"messages": [*change, said(turn)]}, state.config)
            else:
                steps.update_state(state.config, {"messages": change}, as_node="inner")
        found = sorted(saver.list(config()), key=lambda each: each.checkpoint["id"])
        return [(each.checkpoint["channel_values"], [write[1:] for write in each.pending_writes]) for each in found]

    assert history(FlowMemorySaver(Memory(real_url))) == history(InMemorySaver())


@pytest.mark.slow
def test_an_agents_storage_grows_in_step_with_its_turns(memory):
    clerk, sizes = agent(FlowMemorySaver(memory), lambda: text("result")), [0]
    for turn in range(30):
        clerk.invoke({"messages": [text(turn)]}, config())
        if turn % 10 == 9:
            sizes.append(stored_bytes(memory))
    assert sizes[3] - sizes[2] < 1.25 * (sizes[2] - sizes[1])


def test_pruning_deletes_removed_messages_which_an_export_had_until_then(memory, tmp_path):
    steps, given = chat(saver := FlowMemorySaver(memory)), config(user_id="ada")
    steps.invoke({"messages": [said(name) for name in "abcd"] + [said("large", 50_000)]}, given)
    steps.invoke({"messages": [RemoveMessage("large")]}, given)
    assert text("large", 50_000) in str(memory.export_user("ada"))
    saver.prune(["t"])
    assert stored_bytes(memory) < 10_000
    backup(memory, tmp_path / "backup", lambda *_: None)
    restore(other := Memory(f"sqlite:///{tmp_path}/other.db"), tmp_path / "backup", lambda *_: None)
    result = chat(FlowMemorySaver(other)).invoke({"messages": [said("e")]}, given)
    assert result["messages"] == [said(name) for name in "abcde"]


@pytest.mark.parametrize("strategy", ["keep_latest", "delete"])
def test_a_run_stores_again_the_pieces_that_were_deleted_under_it(memory, strategy):
    rows = [text(number) for number in range(5)]
    steps = graph(
        FlowMemorySaver(memory),
        {"rows": list},
        drop=lambda _: {"rows": []},
        prune=lambda _: FlowMemorySaver(memory).prune(["t"], strategy=strategy),
        again=lambda _: {"rows": rows},
    )
    steps.invoke({"rows": rows}, config(), durability="sync")
    assert steps.get_state(config()).values == {"rows": rows}


def test_pruning_spares_a_piece_that_a_write_has_just_used_again(memory, monkeypatch):
    rows, saver = [text(number) for number in range(5)], FlowMemorySaver(memory)
    steps = graph(saver, {"rows": list}, drop=lambda _: {"rows": []})
    steps.invoke({"rows": rows}, config())
    latest, pieces_in = steps.get_state(config()).config, checkpoint_pruning._pieces_in

    def with_a_write_meanwhile(*arguments):
        monkeypatch.setattr(checkpoint_pruning, "_pieces_in", pieces_in)
        saver.put_writes(latest, [("rows", rows)], "task")
        return pieces_in(*arguments)

    monkeypatch.setattr(checkpoint_pruning, "_pieces_in", with_a_write_meanwhile)
    saver.prune(["t"])
    assert saver.get_tuple(config()).pending_writes == [("task", "rows", rows)]


@pytest.mark.slow
def test_the_pieces_expire_with_the_thread(real_url, project):
    saver = FlowMemorySaver(memory := Memory(real_url), ttl=0.2)
    chat(saver).invoke({"messages": [said(name) for name in "abcd"]}, config())
    saver.prune(["t"])
    wait_until(lambda: memory.storage_keys() == [])


def each_added(messages, updates):
    for update in updates:
        messages = add_messages(messages, update)
    return messages


@pytest.mark.parametrize("channel", [add_messages, DeltaChannel(each_added, snapshot_frequency=2)])
def test_a_message_keeps_the_time_when_it_was_first_stored(memory, clock, channel):
    steps = chat(FlowMemorySaver(memory), {"messages": Annotated[list, channel]})
    for clock[0], change in enumerate([[said("a"), said("b")], [said("c")], [RemoveMessage("a"), said("d")]], 1):
        steps.invoke({"messages": change}, config())
    clock[0] = 4
    steps.update_state(config(), {"messages": [HumanMessage("edited", id="b"), said("e")]})
    assert [each["data"]["content"] for each, _ in read(memory, timed_messages)] == ["edited", *map(text, "cde")]
    assert seconds(memory) == [1, 2, 3, 4]
    assert read(memory, last_step_time).timestamp() == 4


def test_equal_messages_without_ids_keep_their_own_times_through_trimming_and_pruning(memory, clock):
    steps = chat(saver := FlowMemorySaver(memory), {"messages": Annotated[list, lambda old, new: (old + new)[-3:]]})
    for clock[0], content in enumerate(["yes", "so?", "yes", "and?", "yes"], 1):
        steps.invoke({"messages": [{"role": "user", "content": content}]}, config())
    saver.prune(["t"])
    assert seconds(memory) == [3, 4, 5]


def test_a_long_thread_of_release_0_2_opens_and_goes_on(memory, clock):
    """The backup has the turns `a` to `d` of `chat`, stored by release 0.2."""
    restore(memory, Path(__file__).parents[1] / "formats/release_0_2/long_graph.jsonl", lambda *_: None)
    steps, clock[0] = chat(saver := FlowMemorySaver(memory)), 5
    assert steps.invoke({"messages": [said("e")]}, config())["messages"] == [said(name) for name in "abcde"]
    assert seconds(memory) == [None, None, None, None, 5]
    finished = [state for state in steps.get_state_history(config()) if not state.next]
    assert ["".join(ids(state)) for state in finished] == ["abcde", "abcd", "abc", "ab", "a"]
    steps.invoke({"messages": [said("f")]}, finished[2].config)
    saver.prune(["t"])
    assert ids(steps.get_state(config())) == list("abcf") and seconds(memory) == [None, None, None, 5]


def test_a_value_in_pieces_tells_release_0_2_to_upgrade():
    stored = Pieces().stored("messages", SERDE.dumps_typed([said(name) for name in "abcd"]))
    with pytest.raises(NotImplementedError, match="upgrade flow-memory"):
        SERDE.loads_typed((stored[0], b64decode(stored[1])))  # as 0.2 reads every value


@pytest.mark.slow
@pytest.mark.parametrize("in_subgraph", [False, True])
def test_a_run_stores_again_the_pieces_that_a_store_lost_by_going_back(real_url, project, tmp_path, in_subgraph):
    """A restore does so, and so does a Redis that restarts without its last writes."""
    memory, path = Memory(real_url), tmp_path / "backup"

    def go_back(_):
        restore(memory, path, lambda *_: None, replace=True)
        return {"messages": [said("i")]}

    last = graph(None, CHAT, answer=lambda _: {"messages": [said("j")]}) if in_subgraph else lambda _: {}
    chat(FlowMemorySaver(memory)).invoke({"messages": [said(name) for name in "abcd"]}, config(user_id="ada"))
    backup(memory, path, lambda *_: None)
    steps = graph(FlowMemorySaver(memory), CHAT, go_back=go_back, last=last)
    result = steps.invoke({"messages": [said(name) for name in "efgh"]}, config(), durability="sync")
    assert next(iter(list(steps.get_state_history(config())))).values == result
    assert text("h") in memory.export_user("ada")


def test_two_prunes_at_once_do_not_start_each_other_again(memory, monkeypatch):
    steps, pieces_in = chat(saver := FlowMemorySaver(memory)), checkpoint_pruning._pieces_in
    steps.invoke({"messages": [said(name) for name in "abcd"]}, config())
    attempts = []

    def with_a_prune_meanwhile(*arguments):
        attempts.append(arguments)
        if len(attempts) == 1:
            saver.prune(["t"])
        return pieces_in(*arguments)

    monkeypatch.setattr(checkpoint_pruning, "_pieces_in", with_a_prune_meanwhile)
    saver.prune(["t"])
    assert len(attempts) == 2 and [ids(state) for state in steps.get_state_history(config())] == [list("abcd")]


@pytest.mark.slow
def test_a_turn_sends_only_its_new_pieces(memory, monkeypatch):
    steps, sent, writes = chat(FlowMemorySaver(memory)), [], Pieces.writes
    steps.invoke({"messages": [said(str(number)) for number in range(200)]}, config())
    monkeypatch.setattr(Pieces, "writes", lambda *arguments: sent.append(writes(*arguments)) or sent[-1])
    steps.invoke({"messages": [said("new")]}, config())
    assert 700 < len(str(sent)) < 10_000


@pytest.mark.slow
def test_two_writers_and_a_pruner_leave_every_checkpoint_whole(real_url, project):
    def write(name):
        steps = chat(FlowMemorySaver(Memory(real_url)), {"messages": list})
        for turn in range(12):  # messages leave the list and come back, so pieces are deleted and used again
            steps.invoke({"messages": [said(f"{name} {(turn + at) % 6}") for at in range(4)]}, config())

    def check():
        for each in saver.list(config()):
            messages = each.checkpoint["channel_values"].get("messages", [])
            assert messages == [said(message.id) for message in messages] and len(messages) in (0, 4)

    saver = FlowMemorySaver(memory := Memory(real_url))
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, name) for name in "ab"]
        while not all(writer.done() for writer in writers):
            saver.prune(["t"])
            check()
    assert [writer.result() for writer in writers] == [None, None]
    check()
    saver.prune(["t"])
    assert len(saver.get(config())["channel_values"]["messages"]) == 4 and stored_bytes(memory) < 15_000


@pytest.mark.slow
def test_a_run_that_outlasts_its_threads_expiry_stores_the_pieces_again(real_url, project):
    def outlast(_):
        wait_until(lambda: any(each.pending_writes for each in FlowMemorySaver(memory).list(config())))  # sent late
        FlowMemorySaver(memory, ttl=0.01).put_writes(config(checkpoint_id="1"), [("n", 2)], "task")
        wait_until(lambda: memory.storage_keys() == [])
        return {"messages": [said("e")]}

    steps = graph(FlowMemorySaver(memory := Memory(real_url)), CHAT, outlast=outlast)
    steps.invoke({"messages": [said(name) for name in "abcd"]}, config(), durability="sync")
    assert steps.get_state(config()).values["messages"] == [said(name) for name in "abcde"]


@pytest.mark.slow
def test_erasure_leaves_no_piece(real_url, project):
    memory = Memory(real_url)
    chat(FlowMemorySaver(memory)).invoke({"messages": [said(name) for name in "abcd"]}, config(user_id="ada"))
    assert all(text(name) in memory.export_user("ada") for name in "abcd")
    assert memory.forget_user("ada").threads == [("langgraph", "t")] and stored_bytes(memory) == 0


class Reversing:
    """Stands for a cipher: what it makes is not MessagePack."""

    def encrypt(self, data):
        return "reversed", data[::-1]

    def decrypt(self, _, data):
        return data[::-1]


class Mislabelled:
    """Calls its values MessagePack, and starts them as a list starts."""

    def dumps_typed(self, value):
        encoding, data = SERDE.dumps_typed(value)
        return encoding, b"\x92" + data[::-1]

    def loads_typed(self, value):
        return SERDE.loads_typed((value[0], value[1][:0:-1]))


@pytest.mark.slow
@pytest.mark.parametrize("serde", [EncryptedSerializer(Reversing()), Mislabelled()], ids=["encrypted", "custom"])
def test_another_serialisers_thread_has_its_history_and_can_be_pruned_and_erased(memory, serde):
    steps, given = chat(saver := FlowMemorySaver(memory, serde=serde)), config(user_id="ada")
    for change in ([said(name) for name in "abcd"], [RemoveMessage("a"), said("e")]):
        steps.invoke({"messages": change}, given)
    assert ["".join(ids(state)) for state in steps.get_state_history(given) if not state.next] == ["bcde", "abcd"]
    saver.prune(["t"])
    assert steps.get_state(given).values["messages"] == [said(name) for name in "bcde"]
    assert memory.forget_user("ada").threads == [("langgraph", "t")] and stored_bytes(memory) == 0


def test_an_encrypted_list_that_grows_long_is_warned_of_once(memory, caplog):
    steps = chat(FlowMemorySaver(memory, serde=EncryptedSerializer(Reversing())))
    for name, warnings in zip("abc", (0, 1, 1), strict=True):
        steps.invoke({"messages": [said(name, 30_000)]}, config())
        assert caplog.text.count("square of its turns") == warnings


def test_an_encrypted_thread_is_exported_as_it_is_stored(memory):
    serde, messages = EncryptedSerializer(Reversing()), [said(name) for name in "abcd"]
    chat(FlowMemorySaver(memory, serde=serde)).invoke({"messages": messages}, config(user_id="ada"))
    assert whole(serde.dumps_typed(messages))[1] in (exported := memory.export_user("ada"))
    assert text("a") not in exported


@pytest.mark.parametrize("way", ["prune", "delete", "elsewhere"])
def test_deleted_messages_leave_the_processs_cache(memory, way):
    def is_held():
        cuts = cache_of(memory, "langgraph", "t").cuts.values()
        return any(text("a", 3000).encode() in cut.data for cut in cuts)

    steps = chat(saver := FlowMemorySaver(memory))
    for change in (said("a", 3000), RemoveMessage("a")):
        steps.invoke({"messages": [change]}, config())
    assert is_held()
    if way == "elsewhere":
        memory.thread("t", storage_key="langgraph").clear()
        steps.invoke({"messages": ["Hi"]}, config(user_id="bob"))
    else:
        saver.prune(["t"], strategy="delete" if way == "delete" else "keep_latest")
    assert not is_held()


def test_a_run_is_not_refused_for_a_thread_of_its_id_in_another_database(redis_server, project):
    here, there = (Memory(f"redis://127.0.0.1:{redis_server.port}?db={number}") for number in (0, 1))
    chat(FlowMemorySaver(here)).invoke({"messages": [said("a")]}, config(user_id="ada"))
    chat(other := FlowMemorySaver(there)).invoke({"messages": [said("b")]}, config(user_id="bob"))

    def look_there(_):
        other.get_tuple(config())
        return {"messages": [said("c")]}

    graph(FlowMemorySaver(here), CHAT, look_there=look_there).invoke({"messages": []}, config(), durability="sync")
    assert [ids(chat(FlowMemorySaver(each)).get_state(config())) for each in (here, there)] == [["a", "c"], ["b"]]
