import html
import re
from datetime import UTC, datetime

import pytest
from starlette.testclient import TestClient

from flow_memory import Memory
from flow_memory.manager.app import create_app
from flow_memory.manager.settings import load_manager_settings
from tests.manager.serving import served
from tests.servers import program


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    """Keeps the generated secret out of the developer's own folder."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path


@pytest.fixture
def memory(request, tmp_path, project):
    asked = [name for name in ("on_each_store", "on_each_database") if name in request.fixturenames]
    store = request.getfixturevalue(asked[0]) if asked else "sqlite"
    if store == "postgres":
        return Memory(request.getfixturevalue("postgres_url")())
    if store == "redis":
        return Memory(request.getfixturevalue("redis_server").url, collections_url=f"sqlite:///{tmp_path}/records.db")
    return Memory(f"sqlite:///{tmp_path}/memory.db")


@pytest.fixture
def people(memory, on_each_database):
    people = memory.collection("people")
    fields = {"name": str, "age": int, "note": str, "boss": str, "mail": str, "seen": datetime, "more": dict}
    people.create(fields, key="name", unique=["mail"], links={"boss": "people"})
    people.put({"name": "ana", "age": 34, "more": {"$odd": 1.5}, "seen": datetime(2026, 4, 3, 9, tzinfo=UTC)})
    return people


_routers = {}


class Client(TestClient):
    """Sends what a browser on the Memory Manager's own pages would."""

    def __init__(self, memory, peer="127.0.0.1", **settings):
        app = create_app(memory, load_manager_settings(**settings))
        # FastAPI takes 0.2 s to prepare an app's routes. They hold no state, so every test uses the first app's.
        app.router = _routers.setdefault("first", app.router)
        origin = app.state.settings.origin
        super().__init__(app, base_url=origin, headers={"Origin": origin}, client=(peer, 50_000))
        self.signer = app.state.signer

    def signed_in(self, user_id):
        self.post(self.signer.link(user_id), follow_redirects=False)
        return self

    def hidden(self, response, name):
        return html.unescape(re.search(f'name="{name}" value="([^"]*)"', response.text)[1])

    def link(self, response, label):
        """The address of the first link whose text starts so."""
        return html.unescape(re.search(f'href="([^"]*)"[^>]*>{label}', response.text)[1])

    def answer(self, asked, **fields):
        """Send the form of a page that was opened earlier."""
        return self.post(asked.url, data={"seen": self.hidden(asked, "seen"), **fields})

    def edit(self, address, **fields):
        """Open a form, and send it."""
        return self.answer(self.get(address), **fields)


@pytest.fixture
def client_of():
    return Client


@pytest.fixture
def ada(memory):
    return Client(memory).signed_in("ada")


@pytest.fixture
def operator(memory):
    return Client(memory).signed_in(None)


# Playwright keeps an event loop running in this thread, so it must end before other modules' tests.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser, memory):
    """Signs in. No page may run into a script error, break its policy, or ask another host for anything."""
    faults = []
    with served(memory) as app:

        def visit_(user_id, **options):
            origin = app.state.settings.origin
            page = browser.new_context(base_url=origin, **options).new_page()
            page.on("pageerror", faults.append)
            page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
            page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
            page.goto(app.state.signer.link(user_id))
            return page

        visit_.link = app.state.signer.link
        yield visit_
        for context in browser.contexts:
            context.close()
    assert faults == []


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def on_each_database(request):
    """A test that uses this runs on PostgreSQL too."""
    return request.param


@pytest.fixture(params=["sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in ("redis", "postgres"))])
def on_each_store(request):
    """A test that uses this runs on Redis and PostgreSQL too."""
    return request.param
