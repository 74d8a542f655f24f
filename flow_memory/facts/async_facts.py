"""Facts for async code. Each call runs in a thread, because ranking and embedding would block the event loop."""

from collections.abc import Callable, Iterable
from typing import Any

from flow_memory.concurrency import facts_workers
from flow_memory.engine.methods import Threaded, in_thread
from flow_memory.facts.facts import Facts

_method = Threaded(facts_workers, "_facts")


class AsyncFacts:
    """The facts that one caller sees, from `AsyncMemory.facts`. It has the calls of `Facts`, awaited."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.user_id, self.agent_id = facts.user_id, facts.agent_id

    add_memory = _method(Facts.add_memory)
    get_memory = _method(Facts.get_memory)
    get_item = _method(Facts.get_item)
    update_memory = _method(Facts.update_memory)
    delete_memory = _method(Facts.delete_memory)
    remember_user_fact = _method(Facts.remember_user_fact)
    remember_agent_fact = _method(Facts.remember_agent_fact)
    update_identity = _method(Facts.update_identity)
    identity = _method(Facts.identity)
    prompt_block = _method(Facts.prompt_block)
    categories = _method(Facts.categories)
    create_category = _method(Facts.create_category)
    rename_category = _method(Facts.rename_category)
    merge_category = _method(Facts.merge_category)
    delete_category = _method(Facts.delete_category)
    history = _method(Facts.history)
    restore = _method(Facts.restore)
    delete_version = _method(Facts.delete_version)
    learn = _method(Facts.learn)
    compact = _method(Facts.compact)
    export = _method(Facts.export)
    import_file = _method(Facts.import_file)
    import_text = _method(Facts.import_text)
    import_document = _method(Facts.import_document)
    agents = _method(Facts.agents)
    authorize = _method(Facts.authorize)
    authorized = _method(Facts.authorized)

    async def tools(self, allow: Iterable[str] | None = None, *, on_error: str = "raise") -> list[Callable[..., Any]]:
        """Return the tools of `Facts.tools` as async functions."""
        tools = await facts_workers.run(self._facts.tools, allow, on_error=on_error)
        return [in_thread(facts_workers, tool) for tool in tools]
