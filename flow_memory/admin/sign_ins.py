"""Records sign-outs from the Memory Manager. They are kept in the store, so that every server sees them."""

import time
from hashlib import sha256
from urllib.parse import parse_qs

import orjson

from flow_memory.backends.factory import store_url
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

    def end(self, who: str, session: str, seconds: float) -> None:
        """End the session, and revoke the person's existing links. The record expires after `seconds`."""
        at = values.encode(self._settings, time.time(), "The time")
        writes = [commands.set_(_key(each), at, int(seconds * 1000)) for each in (who, session)]
        self._backend.perform(Execute(self._namespace, writes, frees=True))

    def ended_at(self, who_or_session: str) -> float | None:
        (found,) = follow(self._backend, execute(self._namespace, commands.read(_key(who_or_session))))
        return float(values.decode_entry(found)) if found else None


def _key(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def fingerprint(memory: Bound) -> str:
    """Hash the project and the store's address, without the password, so that a sign-in is valid only for them."""
    # The location omits the URL's query, which can hold the number of the Redis database.
    database = parse_qs(store_url(memory._settings).partition("?")[2]).get("db")
    return sha256(orjson.dumps([memory._backend.location, database, memory._settings.project])).hexdigest()
