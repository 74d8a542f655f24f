"""Records sign-outs from the Memory Manager. They are kept in the store, so that every server sees them."""

import time
from hashlib import sha256

import orjson

from flow_memory.backends.interface import Execute, Namespace
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, execute, follow

KIND = "sign-ins"


class SignIns:
    """`who` identifies a person and `session` one of their sign-ins. Only hashes of them are stored."""

    def __init__(self, memory: Bound) -> None:
        self._settings, self._backend = memory._settings, memory._backend
        self._namespace = Namespace(self._settings.project, KIND)
        self._unrecorded: dict[str, float] = {}

    def end(self, who: str, session: str, seconds: float) -> None:
        """End the session, and revoke the person's existing links. The record expires after `seconds`.

        If the store fails, this raises, and the sign-out holds in this process only.
        """
        self._unrecorded[who] = self._unrecorded[session] = now = time.time()
        at = values.encode(self._settings, now, "The time")
        writes = [commands.set_(_key(each), at, int(seconds * 1000)) for each in (who, session)]
        self._backend.perform(Execute(self._namespace, writes, frees=True))
        for each in (who, session):
            self._unrecorded.pop(each, None)

    def ended_at(self, who_or_session: str) -> float | None:
        (found,) = follow(self._backend, execute(self._namespace, commands.read(_key(who_or_session))))
        recorded = float(values.decode_entry(found)) if found else 0
        return max(recorded, self._unrecorded.get(who_or_session, 0)) or None


def _key(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def fingerprint(memory: Bound) -> str:
    """Hash the project and the store's address, without the password, so that a sign-in is valid only for them."""
    # Release 0.2 hashes a Redis URL's `?db=` apart from the rest, and the links that it makes must stay valid.
    server, _, database = memory._backend.location.partition("?db=")
    return sha256(orjson.dumps([server, [database] if database else None, memory._settings.project])).hexdigest()
