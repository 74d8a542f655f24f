"""Tells one project in one store from every other."""

from hashlib import sha256
from urllib.parse import parse_qs

import orjson

from flow_memory.backends.factory import store_url
from flow_memory.engine.plans import Bound


def fingerprint(memory: Bound) -> str:
    """A digest that does not change with the password."""
    # A location leaves out the URL's query, where the number of a Redis database can be.
    database = parse_qs(store_url(memory._settings).partition("?")[2]).get("db")
    return sha256(orjson.dumps([memory._backend.location, database, memory._settings.project])).hexdigest()
