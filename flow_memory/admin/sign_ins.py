"""Which sign-ins to the Memory Manager have ended. It is kept in the store, so that every server knows."""

import time
from hashlib import sha256

from flow_memory.backends.interface import Execute, Namespace
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, execute, follow

KIND = "sign-ins"


class SignIns:
    """`who` and `session` are any texts. Only their digests are stored."""

    def __init__(self, memory: Bound) -> None:
        self._settings, self._backend = memory._settings, memory._backend
        self._namespace = Namespace(self._settings.project, KIND)

    def end(self, who: str, session: str, seconds: float) -> None:
        """Ends that session, and the links that were made for its person until now. Nothing lasts past `seconds`."""
        at = values.encode(self._settings, time.time(), "The time")
        writes = [commands.set_(_key(each), at, int(seconds * 1000)) for each in (who, session)]
        self._backend.perform(Execute(self._namespace, writes, frees=True))

    def ended_at(self, who_or_session: str) -> float | None:
        (found,) = follow(self._backend, execute(self._namespace, commands.read(_key(who_or_session))))
        return float(values.decode_entry(found)) if found else None


def _key(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
