"""The tasks of `flow_memory.nodes.collections` for async flows, reached as `aio.collections`."""

from flow_memory.concurrency import collections_workers

from . import collections
from .node import async_node

find_records = async_node(collections.find_records, collections_workers)
get_record = async_node(collections.get_record, collections_workers)
open_search = async_node(collections.open_search, collections_workers)
put_records = async_node(collections.put_records, collections_workers)
remove_record = async_node(collections.remove_record, collections_workers)
update_record = async_node(collections.update_record, collections_workers)
