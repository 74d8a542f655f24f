import html
import re

import pytest
from starlette.testclient import TestClient

from flow_memory import Memory
from flow_memory.manager.app import create_app
from flow_memory.manager.settings import load_manager_settings


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    """Keeps the generated secret out of the developer's own folder."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path


@pytest.fixture
def memory(tmp_path, project):
    return Memory(f"sqlite:///{tmp_path}/memory.db")


class Client(TestClient):
    """Sends what a browser on the Memory Manager's own pages would."""

    def __init__(self, memory, peer="127.0.0.1", **settings):
        app = create_app(memory, load_manager_settings(**settings))
        origin = app.state.settings.origin
        super().__init__(app, base_url=origin, headers={"Origin": origin}, client=(peer, 50_000))
        self.signer = app.state.signer

    def signed_in(self, user_id):
        self.post(self.signer.link(user_id), follow_redirects=False)
        return self

    def hidden(self, response, name):
        return html.unescape(re.search(f'name="{name}" value="([^"]*)"', response.text)[1])

    def edit(self, address, **fields):
        """Open a form, and send it."""
        return self.post(address, data={"seen": self.hidden(self.get(address), "seen"), **fields})


@pytest.fixture
def client_of():
    return Client


@pytest.fixture
def ada(memory):
    return Client(memory).signed_in("ada")


@pytest.fixture
def operator(memory):
    return Client(memory).signed_in(None)
