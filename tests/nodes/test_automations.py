"""The automations of docs/guides/use-automations.md, as the page shows them, on a Prefect server that acts on them."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from prefect.client.orchestration import SyncPrefectClient

from flow_memory import Memory
from tests.nodes.test_fleet_served import eventually, running
from tests.servers import free_port
from tests.test_docs import ROOT, blocks

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SAVE_BLOCK = """
import sys
from prefect.blocks.notifications import CustomWebhookNotificationBlock

body = {"subject": "{{subject}}", "body": "{{body}}"}
CustomWebhookNotificationBlock(name="on-call", url=sys.argv[1], json_data=body).save("on-call")
"""

SYNC = """
import time
from flow_memory.nodes import current, memory_flow

@memory_flow
def sync():
    store = current("flow")
    store.advance("stuck", 1)
    while not store.get("stop"):
        store.advance("stuck", 1)
        store.advance("moving", time.time())
        time.sleep(1)

sync()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has each of the page's files, under the name in its first line."""
    made = tmp_path_factory.mktemp("automations")
    for code in blocks(ROOT / "docs/guides/use-automations.md", "python"):
        name = code.splitlines()[0].removeprefix("# ")
        (made / name).write_text(code.replace("within=timedelta(hours=2)", "within=timedelta(seconds=20)"))
    return made


@pytest.fixture(scope="module")
def environment(folder):
    return {
        **os.environ,
        "PREFECT_HOME": str(folder),
        "PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api",
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
        "FLOW_MEMORY_URL": f"sqlite:///{folder}/memory.db",
        "FLOW_MEMORY_PROJECT": "default",
    }


@pytest.fixture(scope="module")
def memory(environment):
    return Memory(environment["FLOW_MEMORY_URL"], "default")


@pytest.fixture(scope="module")
def api(folder, environment):
    url = environment["PREFECT_API_URL"]
    start = ("-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(httpx.URL(url).port))
    with running(folder, environment, *start), httpx.Client(base_url=url, trust_env=False, timeout=60) as opened:
        eventually(lambda: opened.get("/health").is_success)
        yield opened


@pytest.fixture(scope="module")
def python(folder, environment, api):
    return lambda *arguments: subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True)


@pytest.fixture(scope="module")
def alerts(python):
    """Creates the two alerts. Gives the bodies that the webhook has received with a subject."""
    received = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        python("-c", SAVE_BLOCK, f"http://127.0.0.1:{server.server_port}")
        python("dead_letter_alert.py")
        python("watermark_alert.py")
        yield lambda subject: [each["body"] for each in received if each["subject"] == subject]
        server.shutdown()


def events(api, name):
    return api.post("/events/filter", json={"filter": {"event": {"name": [name]}}}).json()["events"]


def test_a_queued_job_starts_one_run_and_a_dead_letter_alerts(folder, environment, api, python, alerts, memory):
    store = memory.scope("project")
    store.add_to_list("emails", {"too": "bob@example.com"})

    def started():
        return [run.state_name for run in client.read_flow_runs() if run.deployment_id and not run.auto_scheduled]

    with running(folder, environment, "worker.py"), SyncPrefectClient(environment["PREFECT_API_URL"]) as client:
        eventually(lambda: len(client.read_automations()) == 3)
        python("producer.py")
        eventually(lambda: started() == ["Completed"])
        assert store.get_many(["emails", "failed-emails"]) == {
            "emails": [],
            "failed-emails": [{"too": "bob@example.com"}],
        }
        assert eventually(lambda: alerts("Dead letter")) == [
            "An item of emails failed 3 times, and is in failed-emails."
        ]

        # The run's own end is the last event that it sends, so by then any that its takes caused would be here.
        eventually(lambda: events(api, "prefect.flow-run.Completed"))
        assert (len(events(api, "flow-memory.key.changed")), started()) == (1, ["Completed"])

    (dead,) = events(api, "flow-memory.item.dead-lettered")
    assert dead["payload"] == {"dead_letter": "failed-emails", "attempts": 3, "kind": "job"}
    assert {name: value for name, value in dead["resource"].items() if name.startswith("flow-memory.")} == {
        "flow-memory.project": "default",
        "flow-memory.scope": "project",
        "flow-memory.scope-name": "default",
        "flow-memory.key": "emails",
    }


def test_a_watermark_that_stands_still_alerts_although_another_moves(folder, environment, alerts, memory):
    def stalled():
        return [body.partition(" last moved at 20")[0] for body in alerts("Watermark stands still")]

    with running(folder, environment, "-c", SYNC):
        assert eventually(stalled) == ["stuck of sync"]
        memory.scope("flow", "sync").put("stop", True)
        eventually(lambda: len(stalled()) > 1)
    assert stalled() == ["stuck of sync", "moving of sync"]
