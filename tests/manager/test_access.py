import re
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import FastAPI

from flow_memory import InvalidInput, Memory
from flow_memory.manager.app import OPERATOR_ROUTES, SHARED_ROUTES, USER_ROUTES
from flow_memory.manager.settings import load_manager_settings
from flow_memory.manager.tokens import Signer
from tests.servers import RedisServer

PROXY = {"trust_proxy": "192.0.2.0/24", "user_header": "X-User"}


def requests_of(*modules):
    app = FastAPI()
    for module in modules:
        app.include_router(module.router)
    return [
        (method.upper(), re.sub(r"\{\w+\}", "x", path.replace("{kind}", "group")))
        for path, methods in app.openapi()["paths"].items()
        for method in methods
    ]


USERS, OPERATORS = requests_of(*USER_ROUTES), requests_of(*OPERATOR_ROUTES)


def statuses(client, requests, **options):
    return {client.request(method, path, **options).status_code for method, path in requests}


def test_every_page_needs_a_sign_in(memory, client_of):
    requests = [*USERS, *OPERATORS, *requests_of(*SHARED_ROUTES), ("GET", "/openapi.json")]
    requests.remove(("GET", "/signed-out"))
    assert statuses(client_of(memory), requests) == {401}


def test_a_user_never_reaches_the_store_nor_the_operator_facts(ada, operator):
    assert statuses(ada, OPERATORS) == statuses(operator, USERS) == {403}


def test_no_address_of_the_store_shows_facts(memory, operator):
    memory.facts("ada", "rex").add_memory("Secret wish")
    memory.facts(agent_id="rex").add_memory("Secret wish", owner="self")
    assert "Nothing is stored here yet" in operator.get("/store").text
    for path in [
        "/store?kind=facts",
        "/store/facts/ada",
        "/store/agent-facts/rex",
        "/store/facts/ada/keys/items~3Auser",
        "/store/project/facts~3Aada/keys/items~3Auser",
        "/store/group/~2E~2E~3Afacts~3Aada/keys/items~3Auser",
        "/threads/facts/ada",
    ]:
        assert operator.get(path).status_code == 404, path


def test_a_user_reaches_only_their_own_facts(memory, ada):
    bobs = memory.facts("bob", "rex")
    item = bobs.update_memory(bobs.add_memory("Old secret").item_id, "New secret")
    for path in ["/facts?user=bob", "/facts?q=secret", "/history", "/export?format=json&user_id=bob"]:
        assert "w secret" not in ada.get(path).text and "d secret" not in ada.get(path).text
    retired = {"retired_at": bobs.history()[0].retired_at.isoformat()}
    assert ada.post(f"/history/{item.item_id}/restore", data=retired).status_code == 404
    paths = [("GET", f"/facts/{item.item_id}"), ("POST", f"/facts/{item.item_id}/delete"), ("GET", "/facts?agent=rex")]
    assert statuses(ada, paths) == {404}
    ada.post(f"/facts/{item.item_id}", data={"content": "Mine", "seen": item.updated_at.isoformat()})
    assert bobs.get_memory() == [item]


def test_links_and_sessions_expire(memory, client_of, monkeypatch):
    client = client_of(memory)
    link, now = client.signer.link("ada", minutes=1), time.time()
    assert client.get(link).url.path == "/facts"
    session = {"Cookie": f"{client.signer.cookie}={client.cookies[client.signer.cookie]}"}
    monkeypatch.setattr(time, "time", lambda: now + 61)
    assert "no longer works" in client.get(link).text
    assert client.get("/facts", headers=session).status_code == 200
    monkeypatch.setattr(time, "time", lambda: now + 12 * 3600 + 60)
    assert client.get("/facts", headers=session).status_code == 401


def test_a_link_opens_only_its_own_project_and_store(memory, client_of, tmp_path):
    client = client_of(memory)
    others = [Memory(memory._backend.location, "another"), Memory(f"sqlite:///{tmp_path}/other.db")]
    links = [Signer(other, load_manager_settings()).link("ada") for other in others]
    links.append(Signer(memory, load_manager_settings(secret="s" * 32)).link("ada"))
    links += [client.signer.link("ada")[:-3], "/sign-in", "/sign-in?token=é.é"]
    assert {client.get(link).status_code for link in links} == {401}
    one, two = (Signer(Memory(f"unix://{tmp_path}/redis?db={db}"), load_manager_settings()) for db in (1, 2))
    token = one.sign("link", {"user": "ada"}, 60)
    assert one.verify("link", token) and not two.verify("link", token) and not one.verify("session", token)


def test_the_generated_secret_is_private_and_agreed_on(memory, data_folder):
    with ThreadPoolExecutor(8) as pool:
        signers = list(pool.map(lambda _: Signer(memory, load_manager_settings()), range(8)))
    token = signers[0].sign("link", {"user": "ada"}, 60)
    assert all(signer.invited(token) for signer in signers)
    (path,) = data_folder.rglob("secret")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o644)
    with pytest.raises(InvalidInput, match="open to other accounts"):
        Signer(memory, load_manager_settings())


def test_a_link_followed_from_another_site_asks_first(memory, client_of):
    client = client_of(memory)
    assert "Sign in as ada?" in client.get(client.signer.link("ada"), headers={"Sec-Fetch-Site": "cross-site"}).text
    assert client.get("/facts").status_code == 401


def test_changes_from_other_sites_are_refused(memory, ada):
    changes = [request for request in USERS + OPERATORS if request[0] == "POST"]
    del ada.headers["Origin"]
    for headers in [{}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}]:
        assert statuses(ada, changes, headers=headers, data={"content": "Planted"}) == {403}
    assert memory.facts("ada").get_memory() == []


def test_only_known_hosts_are_served(memory, client_of):
    client = client_of(memory, public_url="https://memory.test")
    for host in ["other.test", "localhost.other.test", "memory.test.other.test:8642", "[", ""]:
        assert client.get("/signed-out", headers={"Host": host}).status_code == 421
    for host in ["memory.test", "localhost:8642", "[::1]:8642"]:
        assert client.get("/signed-out", headers={"Host": host}).status_code == 200
    cookie = client.post(client.signer.link("ada"), follow_redirects=False).headers["set-cookie"]
    assert "Secure" in cookie and "HttpOnly" in cookie


def test_a_user_header_counts_only_from_a_trusted_proxy(memory, client_of):
    memory.facts("zoë").add_memory("Likes tea")
    header = {"X-User": "zoë".encode(), "X-Forwarded-For": "192.0.2.1"}
    assert client_of(memory, "192.0.2.1").get("/facts", headers=header).status_code == 401
    assert client_of(memory, **PROXY).get("/facts", headers=header).status_code == 401
    proxy = client_of(memory, "192.0.2.1", **PROXY)
    assert proxy.get("/facts").status_code == 401
    assert proxy.get("/store", headers=header).status_code == 403
    assert proxy.get("/facts", headers=[("X-User", "bob"), ("X-User", "ada")]).status_code == 400
    assert "Likes tea" in proxy.signed_in("bob").get("/facts", headers=header).text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"user_header": "X-User"}, "needs both"),
        ({"trust_proxy": "*", "user_header": "X-User"}, "--trust-proxy"),
        ({"secret": "hunter2"}, "at least 32"),
        ({"public_url": "https://me:hunter2@memory.test/below"}, "only a scheme"),
        ({"port": 70_000}, "--port"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        load_manager_settings(**options)
    assert "hunter2" not in str(refusal.value)


def test_a_store_that_is_down_is_named_only_to_the_operator(tmp_path, client_of, monkeypatch):
    monkeypatch.setenv("FLOW_MEMORY_TIMEOUT", "0.2")
    with RedisServer(tmp_path) as server:
        clients = [client_of(Memory(server.url)).signed_in(user_id) for user_id in ("ada", None)]
    user, operator = clients[0].get("/facts"), clients[1].get("/store")
    assert user.status_code == operator.status_code == 503
    assert str(server.port) in operator.text and str(server.port) not in user.text
