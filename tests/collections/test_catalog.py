"""Which collections a process sees: the format's version, and the isolation of the test fixture."""

import sqlite3
from contextlib import closing

import pytest

from flow_memory import Memory, StoreUnavailable


def test_a_newer_format_is_refused(contacts, collections_url, request):
    def set_version(number):
        if collections_url.startswith("sqlite"):
            with closing(sqlite3.connect(collections_url.removeprefix("sqlite:///"))) as plain:
                plain.executescript(f"UPDATE _catalog SET version = {number}")
        else:
            request.getfixturevalue("postgres_server").run(
                f"UPDATE flow_memory._catalog SET version = {number}", collections_url
            )

    set_version(2)
    try:
        with pytest.raises(StoreUnavailable, match="format version 2"):
            contacts.put({"email": "new"})
    finally:
        set_version(1)


def test_the_fixture_hides_the_developers_collections(contacts, flow_memory):
    assert flow_memory.collections() == Memory().collections() == []
