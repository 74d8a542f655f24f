"""The five scopes, and the namespace that each stands for."""

from typing import Any, Self

from flow_memory.aliases import Name
from flow_memory.backends.factory import joined_backend
from flow_memory.backends.interface import Backend, Namespace
from flow_memory.codec import arguments
from flow_memory.engine.plans import Bound
from flow_memory.engine.runtime import Origin, runtime
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

SCOPES = ("run", "group", "flow", "deployment", "project")
_NAMED_BY = {"run": "flow run id", "group": "group_id", "flow": "flow name", "deployment": "flow-name/deployment-name"}


class Scoped(Bound):
    """An object that works on one namespace."""

    _origin: Origin | None = None
    _notify = False
    """Whether each write sends a Prefect event."""

    def __init__(self, settings: Settings, backend: Backend, namespace: Namespace, notify: bool = False) -> None:
        super().__init__(settings, backend)
        if notify is not False and arguments.flag(notify, "notify"):
            self._notify = True  # set only if true, so that the option leaves other stores' cache keys alone
        self._namespace = namespace
        self._origin = runtime().origin()

    def _flow(self) -> Origin | None:
        """The calling flow run. A thread has no Prefect context, so there it is the run that opened this store."""
        return runtime().origin() or (self._origin if self._origin and self._origin.is_running() else None)

    def _joined(self, connection: object) -> Self:
        """This store, or with a connection, a copy of it that works in that connection's transaction."""
        if connection is None:
            return self
        if self._namespace.kind == "run":
            raise InvalidInput("Run scope ends with its run, so it takes no connection=. Use another scope.")
        joined = object.__new__(type(self))
        vars(joined).update(vars(self), _backend=joined_backend(self._backend, connection))
        return joined

    def __getstate__(self) -> dict[str, Any]:
        """Leave the flow run out: the pickle is part of a task's cache key, and must be equal in every run."""
        return {name: value for name, value in super().__getstate__().items() if name != "_origin"}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._namespace.path}>"


def scope_namespace(settings: Settings, scope: str, name: Name | None) -> Namespace:
    scope = arguments.choice(scope, "scope", SCOPES)
    if scope == "project":
        if name is not None:
            raise InvalidInput("Project scope takes no name. Call scope('project'), or choose another scope.")
        return Namespace(settings.project, scope)
    if name is None:
        raise InvalidInput(f"{scope.title()} scope needs a {_NAMED_BY[scope]}. Call scope({scope!r}, name).")
    lease_ms = arguments.milliseconds(settings.run_ttl, "FLOW_MEMORY_RUN_TTL") if scope == "run" else 0
    return Namespace(settings.project, scope, (arguments.name(settings, name, _NAMED_BY[scope]),), lease_ms)
