"""Collections for async code. Calls go to a worker thread, since validation and embedding would block the loop."""

from collections.abc import AsyncIterator
from typing import Any

from flow_memory.aliases import Fields, Filter
from flow_memory.collections.collection import Collection
from flow_memory.concurrency import collections_workers
from flow_memory.engine.methods import Threaded

_method = Threaded(collections_workers, "_collection")


class AsyncCollection:
    """A `Collection` whose calls are awaited, or for `iterate` looped over. Get one from `AsyncMemory.collection`."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self.name = collection.name

    create = _method(Collection.create)
    schema = _method(Collection.schema)
    drop = _method(Collection.drop)
    put = _method(Collection.put)
    update = _method(Collection.update)
    remove = _method(Collection.remove)
    remove_where = _method(Collection.remove_where)
    get = _method(Collection.get)
    get_many = _method(Collection.get_many)
    find = _method(Collection.find)
    count = _method(Collection.count)
    aggregate = _method(Collection.aggregate)
    search = _method(Collection.search)
    embed = _method(Collection.embed)
    import_file = _method(Collection.import_file)
    export = _method(Collection.export)

    async def iterate(
        self, where: Filter | None = None, *, expand: Fields = None, return_as: Any = None
    ) -> AsyncIterator[Any]:
        """Yield the matching records in key order, reading a page at a time. The loop may write to the collection."""
        pages = self._collection._pages(where, expand, return_as)
        while page := await collections_workers.run(next, pages, list[Any]()):
            for record in page:
                yield record
