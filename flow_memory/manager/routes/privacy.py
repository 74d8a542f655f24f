"""Downloading and erasing all that is kept about the user."""

import orjson
from fastapi import APIRouter, Response

from flow_memory.manager.addresses import url
from flow_memory.manager.display import counted, data_digest
from flow_memory.manager.page import Posted, User, UserPage

router = APIRouter(prefix="/everything")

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
    return page.confirm(
        "Erase everything about you?",
        f"This erases {', '.join(amounts[:-1])}, and {amounts[-1]}. Nothing of it can be restored. "
        "Copies elsewhere, such as backups, are not reached: ask whoever runs this service about those.",
        "Erase everything",
        url("export"),
        seen=data_digest(kept),
    )


@router.post("/erase")
def erase(page: User, form: Posted) -> Response:
    if form["seen"] != data_digest(_kept(page)):
        return ask_to_erase(page)
    page.memory.forget_user(page.user_id)
    return page.redirect(url("facts"), "Your facts and conversations are erased.")


def _kept(page: UserPage) -> dict[str, list[object]]:
    export = orjson.loads(page.memory.export_user(page.user_id))
    return {name: part for name, part in export.items() if name != "exported_at"}
