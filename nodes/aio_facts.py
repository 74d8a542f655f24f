"""The tasks of `flow_memory.nodes.facts` for async flows, reached as `aio.facts`."""

from . import facts
from .node import async_node

add_memory = async_node(facts.add_memory)
compact = async_node(facts.compact)
delete_memory = async_node(facts.delete_memory)
get_memory = async_node(facts.get_memory)
prompt_block = async_node(facts.prompt_block)
remember_agent_fact = async_node(facts.remember_agent_fact)
remember_user_fact = async_node(facts.remember_user_fact)
update_identity = async_node(facts.update_identity)
update_memory = async_node(facts.update_memory)
