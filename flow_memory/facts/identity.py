"""An agent's identity: attributes such as its name and tone."""

from collections.abc import Mapping

from flow_memory.codec import arguments
from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import Conflict, InvalidInput
from flow_memory.facts.items import checked_content
from flow_memory.facts.layout import Partition
from flow_memory.settings import Settings

Attributes = Mapping[str, str | None]


def checked_attributes(settings: Settings, attributes: Mapping[str, str]) -> Attributes:
    """Validate the attributes. An empty value becomes None, which removes the attribute."""
    if not isinstance(attributes, Mapping) or not all(isinstance(value, str) for value in attributes.values()):
        raise InvalidInput("An identity's attributes are a dict of texts, such as {'tone': 'brief'}.")
    return {
        arguments.name(settings, name, "An attribute's name"): checked_content(settings, text) if text.strip() else None
        for name, text in attributes.items()
    }


def merge(partition: Partition, attributes: Attributes, expected: Attributes, transaction: Transaction) -> Plan[None]:
    for name, value in expected.items():
        if (yield from transaction.get(partition.identity, name)) != value:
            raise Conflict(f"The attribute {name!r} has changed meanwhile. Look at it, then try again.")
    for name, value in attributes.items():
        transaction.set(partition.identity, name, value)
