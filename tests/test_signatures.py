"""What `help()` and `inspect.signature` say of the public calls."""

import inspect
import pickle
import re
import typing

import pytest

import flow_memory
from flow_memory import AsyncStore, Store, Thread, ThreadState
from flow_memory.store.batch import AsyncBatch, Batch

EXPORTED = [getattr(flow_memory, name) for name in flow_memory.__all__]
CLASSES = [each for each in [*EXPORTED, Batch, AsyncBatch] if not issubclass(each, Exception)]


def methods(owner):
    return {name: each for name, each in inspect.getmembers(owner, inspect.isfunction) if not name.startswith("_")}


@pytest.mark.parametrize("owner", CLASSES)
def test_each_method_has_its_own_name_and_no_inner_type(owner):
    for name, method in methods(owner).items():
        signature = inspect.signature(method)
        assert (method.__name__, next(iter(signature.parameters))) == (name, "self")
        assert not re.search(r"Action|Generator|Settings|Scoped", str(signature)) and inspect.getdoc(method), name


def test_results_are_what_the_calls_give(flow_memory):
    results = [inspect.signature(each).return_annotation for each in (Store.put, AsyncStore.put, Batch.put, Thread.add)]
    assert results == [bool, bool, None, ThreadState]
    assert typing.get_type_hints(Store.keys) == {"prefix": str, "return": list[str]}
    assert inspect.iscoroutinefunction(AsyncStore.put) and Thread.add.__qualname__ == "Thread.add"
    assert pickle.loads(pickle.dumps(flow_memory.thread("t").retrieve))().thread_id == "t"


@pytest.mark.parametrize("name", ["Memory", "Store", "Thread", "Facts", "Collection"])
def test_every_call_is_async_too_and_gives_exported_types(name):
    blocking = methods(getattr(flow_memory, name))
    assert blocking.keys() == methods(getattr(flow_memory, f"Async{name}")).keys()
    results = " ".join(repr(inspect.signature(method).return_annotation) for method in blocking.values())
    named = set(re.findall(r"flow_memory[\w.]*\.(\w+)", results))
    assert named - set(flow_memory.__all__) <= {"Batch", "Cursor", "Lock", "Once", "Take"}  # these are only for `with`
