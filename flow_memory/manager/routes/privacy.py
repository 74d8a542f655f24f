"""Downloading and erasing all that is kept about the user."""

import logging
from typing import Any

import orjson
from fastapi import APIRouter, Response

from flow_memory.errors import FlowMemoryError
from flow_memory.facts import forms
from flow_memory.manager.addresses import url
from flow_memory.manager.display import counted, data_digest
from flow_memory.manager.page import Posted, User, UserPage
from flow_memory.users import Forgotten

router = APIRouter(prefix="/everything")

_RETRY_SECONDS = 3600
_REMINDER_SECONDS = 365 * 24 * 3600
# The parts of an export that the question counts, each with its singular and any irregular plural.
_COUNTED = (
    ("facts", "fact", ""),
    ("history", "earlier text", ""),
    ("threads", "conversation", ""),
    ("agents", "agent's identity and permissions", "agents' identities and permissions"),
)


@router.get("")
def download(page: User) -> Response:
    text = page.memory.export_user(page.user_id)
    return Response(text, media_type="application/json", headers=page.download_headers("my-data", "json"))


@router.get("/erase")
def ask_to_erase(page: User) -> Response:
    kept = _kept(page)
    amounts = [counted(len(kept[name]), one, many) for name, one, many in _COUNTED]
    if kept["items"]:
        amounts.insert(-1, counted(len(kept["items"]), "saved note"))
    linked = ""
    if kept["records"]:
        planned = page.memory.forget_user(page.user_id, dry_run=True)
        amounts.insert(-1, counted(planned.records, "record"))
        linked = _left_because_linked(planned)
    return page.confirm(
        "Erase everything about you?",
        f"This erases {', '.join(amounts[:-1])}, and {amounts[-1]}. Nothing of it can be restored.{linked} "
        "Copies elsewhere, such as backups, are not reached: ask whoever runs this service about those.",
        "Erase everything",
        url("export"),
        seen=data_digest(kept),
        template="erase.html",
        blocked=sorted(forms.blocks(kept["authorized"])),
    )


@router.post("/erase")
def erase(page: User, form: Posted) -> Response:
    """Erase, or with `retry` finish an erasure that failed. That carries the blocks, which may be erased already."""
    retry = page.signer.verify(f"erase {page.user_id!r}", form["retry"])
    kept = _kept(page)
    if retry is None and form["seen"] != data_digest(kept):
        return ask_to_erase(page)
    blocks = forms.blocks((retry or {}) | kept["authorized"]) if form["keep_blocks"] else {}
    try:
        try:
            done = page.memory.forget_user(page.user_id)
        finally:  # an erasure that fails at its last step has erased the blocks too
            if blocks:
                forms.put_back_blocks(page.users_facts, blocks)
    except FlowMemoryError as error:
        return _unfinished(page, error, blocks)
    notice = f"Your facts{', records' if done.records and not done.kept else ''} and conversations are erased."
    if blocks:
        notice += f" Your blocks on {counted(len(blocks), 'agent')} are kept."
    elif forms.blocks(kept["authorized"]):
        notice += " So are your blocks: every agent has all its tools back."
    response = page.redirect(url("records" if done.kept else "facts"), notice + _left_because_linked(done))
    response.delete_cookie(page.erasure_cookie)
    return response


def _left_because_linked(report: Forgotten) -> str:
    if not report.kept:
        return ""
    return (
        f" Other records depend on {len(report.kept):,} of your records, which cannot be erased here: "
        "ask whoever runs this service."
    )


def _unfinished(page: UserPage, error: FlowMemoryError, blocks: dict[str, list[str]]) -> Response:
    logging.getLogger("flow_memory").error("A user's erasure did not finish: %s", error)
    retry = page.signer.sign(f"erase {page.user_id!r}", blocks, _RETRY_SECONDS)
    response = page.render("erase_unfinished.html", 503, retry=retry, keeps_blocks=bool(blocks))
    response.set_cookie(page.erasure_cookie, "1", max_age=_REMINDER_SECONDS, httponly=True, samesite="lax")
    return response


def _kept(page: UserPage) -> dict[str, Any]:
    export = orjson.loads(page.memory.export_user(page.user_id))
    return {name: part for name, part in export.items() if name != "exported_at"}
