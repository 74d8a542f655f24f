"""The operator's start page, and what the other pages do about jobs that are out or abandoned."""

import contextvars
import re
from contextlib import suppress

import pytest

from flow_memory import Job
from tests.leases import end_lease, kill
from tests.manager.serving import words
from tests.servers import wait_until

pytestmark = pytest.mark.usefixtures("on_each_store", "project")

SCOPE = "/store/group/g"
JOBS = f"{SCOPE}/keys/jobs"


@pytest.fixture
def store(memory):
    return memory.scope("group", "g")


def fail(unit):
    with suppress(OSError), unit:
        raise OSError


def abandon(store, item, *waiting):
    store.put("jobs", [item, *waiting])
    kill(store.take("jobs"))


def test_the_start_page_shows_holds_queues_dead_letters_and_watermarks(memory, operator, store):
    assert "No lock, claim or job is held." in words(operator.get("/"))
    store.put("jobs", ["poison", "a", "b", "c"])
    fail(store.take("jobs", max_attempts=1, dead_letter="dead"))
    memory.scope("deployment", "sync/live").advance("orders", 5)
    store.put("emails", ["ada", "bob"])
    with memory.scope("project").lock("export"), store.once("files", "a.csv"):
        kill(store.take("jobs"))
        text = words(operator.get("/"))
    assert re.search(
        r'abandoned Job of jobs "a" .* held Lock export .* held Claim of files "a.csv" Taken .* Renewed', text
    )
    assert "Group · gjobs 2 0 1" in text and "dead 1 itemfrom jobs Requeue" in text
    assert "Deployment · sync/liveorders just now" in text
    for shown in (text, words(operator.get("/status?show=other_lists&q=mail"))):
        assert "no worker has come to it" in shown and "Group · gemails 2 just now" in shown


def test_a_search_finds_holds_by_their_item(operator, store):
    with store.once("files", 'In "A".csv'), store.once("files", "other.csv"):
        for address in ("/status", SCOPE, "/store/search"):
            text = words(operator.get(address, params={"q": ' in "a" '}))
            assert "Claim of files" in text and "other.csv" not in text


def test_many_holds_come_in_pages_with_the_abandoned_job_first(operator, store):
    for number in range(60):
        kill(store.once("files", number))
    abandon(store, "a")
    start = operator.get("/status")
    assert start.text.count(">Release<") == 10 and words(start).index("Job of") < words(start).index("Claim of")
    first = operator.get(operator.link(start, "Show all 61 holds"))
    pages = first.text + operator.get(operator.link(first, "Next")).text
    assert len(set(re.findall(r"/holds/(\w+)/", pages))) == 61
    assert "the first 50 of 61" in words(operator.get(SCOPE))


def test_a_status_that_runs_out_of_time_says_so_and_a_search_reads_on(memory, operator, store, monkeypatch):
    monkeypatch.setattr("flow_memory.manager.routes.status.STATUS_SECONDS", 0)
    memory.scope("flow", "f").advance("orders", 1)
    kill(store.lock("stuck"))
    hurried = operator.get("/status")
    assert "1 scope was not read" in words(hurried) and "orders" in hurried.text and "stuck" not in hurried.text
    for whole in (operator.link(hurried, "Read every scope"), "/status?q=stu", "/status?show=holds"):
        assert "Lock stuck" in (text := words(operator.get(whole))) and "not read" not in text


def test_release_asks_first_and_frees_only_that_holder(operator, store):
    with store.lock("export"):
        asked = operator.get(operator.link(operator.get("/status"), "Release"))
        assert "Its holder seems alive" in asked.text and len(store.holds()) == 1
        assert "Released." in operator.answer(asked).text
        with store.lock("export", timeout=0):
            assert "had ended already" in operator.answer(asked).text and len(store.holds()) == 1


@pytest.mark.slow
def test_release_asks_again_if_a_silent_holder_has_come_back(operator, store, quick_renewals):
    lock = store.lock("export")
    with lock:
        lock._held.stop()
        wait_until(lambda: "silent" in words(operator.get("/status")))
        asked = operator.get(operator.link(operator.get("/status"), "Release"))
        lock._held.hold()
        wait_until(lambda: "silent" not in words(operator.get("/status")))
        again = operator.answer(asked)
        assert again.status_code == 409 and "Its holder seems alive" in again.text and store.holds()


def test_a_user_can_neither_see_nor_release_a_hold(operator, ada, store):
    abandon(store, "secret")
    address = operator.link(operator.get("/status"), "Release").partition("?")[0]
    for answer in (ada.get("/status"), ada.get(address), ada.post(address)):
        assert answer.status_code == 403 and "secret" not in answer.text
    assert "/status" not in ada.get("/").text and store.holds()


def test_requeue_moves_the_dead_letters_that_were_shown_or_else_asks_again(operator, store):
    store.put("jobs", ["a", "b", "c"])
    fail(store.take("jobs", max_attempts=1, dead_letter="dead"))
    asked = operator.get(operator.link(operator.get(f"{SCOPE}/keys/dead"), "Requeue"))
    assert "Requeue 1 item for “jobs”?" in asked.text
    fail(store.take("jobs", max_attempts=1, dead_letter="dead"))
    again = operator.answer(asked)
    assert again.status_code == 409 and store.get("dead") == ["a", "b"]
    assert "2 items requeued." in operator.answer(again).text and store.get("jobs") == ["c", "a", "b"]
    assert operator.post(f"{SCOPE}/keys/jobs/requeue?to=elsewhere").status_code == 404


def test_requeue_lets_once_try_again_and_names_other_sources(operator, store):
    fail(store.once("files", "a.csv", max_attempts=1, dead_letter="bad"))
    operator.edit(operator.link(operator.get("/status"), "Requeue"))
    with store.once("files", "a.csv", max_attempts=1, dead_letter="bad") as mine:
        assert mine
    for queue in ("mail", "sms"):
        store.put(queue, [queue])
        fail(store.take(queue, max_attempts=1, dead_letter="dead"))
    asked = operator.get(operator.link(operator.get("/status"), "Requeue for mail"))
    assert "Some may have come from “sms”" in asked.text


@pytest.mark.parametrize("list_is_gone", [False, True])
def test_an_abandoned_job_shows_on_its_keys_and_scopes_pages(operator, store, list_is_gone):
    abandon(store, "a")
    if list_is_gone:
        store.remove("jobs")
    for address in (SCOPE, JOBS):
        assert 'abandoned Job of jobs "a"' in words(operator.get(address))
    assert "The job is back" in operator.edit(operator.link(operator.get(JOBS), "Release")).text
    with store.take("jobs") as job:
        assert job == Job("a", 1)


def test_releasing_a_missing_keys_last_claim_leads_to_its_scope(operator, store):
    kill(store.once("files", "a.csv"))
    answer = operator.edit(operator.link(operator.get(f"{SCOPE}/keys/files"), "Release"))
    assert (answer.status_code, answer.url.path, store.holds()) == (200, SCOPE, [])


def test_adding_an_abandoned_job_again_has_it_done_once(operator, store):
    abandon(store, {"id": 1, "to": "a"}, "b")
    answer = operator.post(f"{JOBS}/add", data={"type": "dictionary", "value": '{"to": "a", "id": 1}'})
    assert "no second one was added" in answer.text
    assert (store.get("jobs"), store.holds()) == ([{"id": 1, "to": "a"}, "b"], [])


def test_adding_a_job_that_is_out_asks_first(operator, store):
    store.put("jobs", ["a"])
    with store.take("jobs"):
        asked = operator.post(f"{JOBS}/add", data={"value": "a"})
        assert asked.status_code == 409 and "done twice" in asked.text and store.get("jobs") == []
        operator.post(f"{JOBS}/add", data={"value": "b"})
        operator.post(f"{JOBS}/add", data={"value": "a", "regardless": "on"})
    assert store.get("jobs") == ["b", "a"]


@pytest.mark.parametrize("address", [f"{JOBS}/remove", f"{SCOPE}/clear", f"{SCOPE}/clear?q=job"])
def test_a_queue_is_removed_with_its_abandoned_jobs_and_names_those_that_are_out(operator, store, address):
    store.put("jobs", ["live", "dead", "waiting"])
    with store.take("jobs"):
        kill(store.take("jobs"))
        asked = operator.get(address)
        assert '1 abandoned job will go too, never to be done: "dead". 1 job is out with a worker: "live".' in words(
            asked
        )
        done = words(operator.answer(asked))
        assert '1 abandoned job went too, never to be done: "dead". 1 job is out with a worker: "live".' in done
    assert (store.keys(), store.holds()) == ([], [])


@pytest.mark.parametrize("address", [f"{JOBS}/remove", f"{SCOPE}/clear"])
def test_a_removal_is_asked_again_if_a_job_was_abandoned_meanwhile(operator, store, address):
    store.put("jobs", ["a"])
    unit = store.take("jobs")
    contextvars.Context().run(unit.__enter__)
    asked = operator.get(address)
    end_lease(unit)
    assert operator.answer(asked).status_code == 409 and store.exists("jobs") and store.holds()


def test_the_abandoned_jobs_of_a_list_that_has_gone_are_removed_by_name(operator, store):
    abandon(store, "a")
    store.remove("jobs")
    asked = operator.get(operator.link(operator.get(JOBS), "Remove key"))
    assert 'will go too, never to be done: "a"' in words(asked)
    operator.answer(asked)
    assert store.holds() == [] and operator.get(JOBS).status_code == 404


def test_clearing_a_scope_names_its_jobs_before_its_other_holds(operator, store):
    for number in range(13):
        kill(store.once("files", number))
    abandon(store, "a")
    store.remove("jobs")
    asked = operator.get(f"{SCOPE}/clear")
    assert 'Abandoned job of jobs: "a"' in words(asked) and "It deletes 1 abandoned job, 13 claims." in words(asked)
    assert "Scope cleared, with 1 taken job." in operator.answer(asked).text and store.holds() == []
