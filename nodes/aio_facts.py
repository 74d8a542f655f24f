"""The tasks of `flow_memory.nodes.facts` for async flows, reached as `aio.facts`."""

from flow_memory.concurrency import facts_workers

from . import facts
from .node import async_node

add_memory = async_node(facts.add_memory, facts_workers)
compact = async_node(facts.compact, facts_workers)
delete_memory = async_node(facts.delete_memory, facts_workers)
get_memory = async_node(facts.get_memory, facts_workers)
learn = async_node(facts.learn, facts_workers)
prompt_block = async_node(facts.prompt_block, facts_workers)
remember_agent_fact = async_node(facts.remember_agent_fact, facts_workers)
remember_user_fact = async_node(facts.remember_user_fact, facts_workers)
update_identity = async_node(facts.update_identity, facts_workers)
update_memory = async_node(facts.update_memory, facts_workers)
