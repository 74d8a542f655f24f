"""The errors. A message names the key, the cause and the remedy, never a password or a stored value."""


class FlowMemoryError(Exception):
    """Base of every error that Flow Memory raises."""


class InvalidInput(FlowMemoryError, ValueError):
    """An argument or a setting cannot be used. Nothing was stored."""


class LimitExceeded(InvalidInput):
    """A size limit would be passed. Nothing was stored."""


class WrongKind(FlowMemoryError):
    """The key holds another kind of value than the action works on. Nothing was changed."""


class NotFound(FlowMemoryError):
    """The item does not exist, or the caller may not see it."""


class Conflict(FlowMemoryError):
    """Another writer came between a read and the write that depended on it. Nothing was changed."""


class NotAllowed(FlowMemoryError):
    """The caller lacks the permission."""


class ScopeUnavailable(FlowMemoryError):
    """The scope is named by a running flow, and there is none."""


class StoreUnavailable(FlowMemoryError):
    """The store cannot be reached, or cannot do the work now."""


class TimedOut(FlowMemoryError):
    """What was waited for did not come in time."""


def describe(error: FlowMemoryError) -> str:
    """As a model is told of it."""
    return f"{type(error).__name__}: {error}"
