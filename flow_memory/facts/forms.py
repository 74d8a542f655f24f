"""What a front end needs in order to offer facts' calls in a form."""

from flow_memory import language_model
from flow_memory.codec import arguments
from flow_memory.engine.plans import Bound


def checked_name(memory: Bound, given: str, what: str) -> str:
    """An id or an attribute's name, checked by itself so that an error can name its field."""
    return arguments.name(memory._settings, given, what)


def offered_models(memory: Bound) -> dict[str, str]:
    """The models that an import may use, by a label that shows no secret."""
    return language_model.offered_models(memory._settings)
