"""Each backend against a plain-Python model."""

import json
from copy import deepcopy
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from flow_memory import Memory, WrongKind


def same(one, other):
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


class Model(dict):
    def _of(self, key, *types):
        if key in self and type(self[key]) not in types:
            raise WrongKind
        return self.get(key, types[0]())

    def put(self, key, value, if_absent):
        if written := not (if_absent and key in self):
            self[key] = deepcopy(value)
        return written

    def append(self, key, text, separator):
        old = self._of(key, str)
        self[key] = old + (separator if old else "") + text
        return len(self[key])

    def remove(self, key, **condition):
        if found := key in self and same(self[key], condition.get("if_value", self[key])):
            del self[key]
        return found

    def add_to_list(self, key, item, unique, max_length):
        items = self._of(key, list)
        if added := not (unique and any(same(item, each) for each in items)):
            self[key] = [*items, item][-(max_length or 1000) :]
        return added

    def remove_from_list(self, key, item):
        places = [place for place, each in enumerate(self._of(key, list)) if same(item, each)]
        if places:
            del self[key][places[0]]
        return bool(places)

    def pop_from_list(self, key, end):
        return self[key].pop(0 if end == "first" else -1) if self._of(key, list) else None

    def add_to_dictionary(self, key, item_key, item_value):
        old = self._of(key, dict)
        self[key] = {**old, item_key: item_value}
        return item_key not in old

    def remove_from_dictionary(self, key, item_key):
        return self._of(key, dict).pop(item_key, ...) is not ...

    def increment(self, key, by):
        self[key] = self._of(key, int, float) + by
        return self[key]


ITEMS = st.sampled_from([1, 1.0, True, "1", None, [], {"a": 1, "b": 2}, {"b": 2, "a": 1}])
NAMES = st.sampled_from("xyz")
TEXT = st.text('a"\\u\né😀\x01', max_size=3)
VALUES = ITEMS | TEXT | st.lists(ITEMS, max_size=4) | st.dictionaries(NAMES, ITEMS)


def call(name, usual_key, **arguments):
    """Mostly on a key of the right kind, so that batches get far before one write is refused."""
    keys = st.sampled_from([usual_key] * 9 + ["list", "text", "~number", "dictionary"])
    return st.tuples(st.just(name), st.fixed_dictionaries({"key": keys, **arguments}))


WRITES = st.one_of(
    call("put", "any", value=VALUES, if_absent=st.booleans()),
    call("put", "list", value=st.lists(ITEMS, max_size=4), if_absent=st.just(False)),
    call("append", "text", text=TEXT, separator=TEXT),
    call("remove", "any"),
    call("remove", "any", if_value=VALUES),
    call("add_to_list", "list", item=ITEMS, unique=st.booleans(), max_length=st.none() | st.integers(1, 4)),
    call("remove_from_list", "list", item=ITEMS),
    call("pop_from_list", "list", end=st.sampled_from(["first", "last"])),
    call("add_to_dictionary", "dictionary", item_key=NAMES, item_value=ITEMS),
    call("remove_from_dictionary", "dictionary", item_key=NAMES),
    call("increment", "~number", by=st.sampled_from([1, -3, 2**53, 0.1, 1e20])),
)


def outcome(work):
    try:
        return repr(work())
    except WrongKind:
        return "refused"


def test_the_store_behaves_like_the_model(url, project):
    memory, numbers = Memory(url), count()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.store, self.model = memory.scope("run", next(numbers)), Model()
            self.store.put("stop", None)
            self.model["stop"] = None

        @rule(write=WRITES)
        def one_write(self, write):
            name, arguments = write
            actual = outcome(lambda: getattr(self.store, name)(**arguments))
            assert actual == outcome(lambda: getattr(self.model, name)(**arguments))

        @rule(writes=st.lists(WRITES, min_size=2, max_size=10), doomed=st.booleans())
        def batch(self, writes, doomed):
            writes = writes + [("increment", {"key": "stop", "by": 1})] * doomed
            trial = deepcopy(self.model)

            def send():
                with self.store.batch() as batch:
                    for name, arguments in writes:
                        getattr(batch, name)(**arguments)
                return batch.results

            expected = outcome(lambda: [getattr(trial, name)(**arguments) for name, arguments in writes])
            assert outcome(send) == expected
            if expected != "refused":
                self.model = trial

        @invariant()
        def holds_the_same(self):
            assert repr([(key, self.store.get(key)) for key in self.store.keys()]) == repr(sorted(self.model.items()))

    run_state_machine_as_test(Machine, settings=settings(max_examples=15, stateful_step_count=20))
