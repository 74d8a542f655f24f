"""Signs sign-in links, sessions and previews. A token expires, and is valid for one purpose, project and store."""

import hmac
import os
import secrets
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from itsdangerous import BadData, URLSafeSerializer
from platformdirs import user_data_path

from flow_memory.admin.sign_ins import SignIns, fingerprint
from flow_memory.errors import InvalidInput
from flow_memory.facts.forms import checked_name
from flow_memory.manager.settings import UI_PREFIX, ManagerSettings
from flow_memory.memory import Memory

_LONGEST_LINK_MINUTES = 30 * 24 * 60


@dataclass(frozen=True)
class Visitor:
    user_id: str | None
    """None for the operator."""
    by_proxy: bool = False
    session: str = field(default="", compare=False)
    """The id of the sign-in. It is empty behind a proxy, and for a session made by release 0.1."""


class Signer:
    def __init__(self, memory: Memory, settings: ManagerSettings) -> None:
        self._memory, self._settings = memory, settings
        self._folder = user_data_path("flow-memory", appauthor=False) / "manager"
        self._secret = settings.secret.get_secret_value() if settings.secret else _generated_secret(self._folder)
        self._realm, self._sign_ins = fingerprint(memory), SignIns(memory)
        # Browsers share cookies among a host's ports, where other projects may be served, so the name is our own.
        self.cookie = f"flow-memory-{self._realm[:12]}"
        self._address_file = self._folder / f"{self._realm[:12]}.address"

    def sign(self, purpose: str, data: Any, seconds: float) -> str:
        return self._serializer(purpose).dumps([time.time() + seconds, data])

    def verify(self, purpose: str, token: str) -> Any:
        """What was signed, or None if the token is not valid or has expired."""
        try:
            until, data = self._serializer(purpose).loads(token)
        except BadData:
            return None
        return data if time.time() < until else None

    def invited(self, link: str) -> Visitor | None:
        """The visitor whom a link signs in. None if it is not valid, or they have signed out since it was made."""
        if (data := self.verify("link", link)) is None:
            return None
        ended_at = self._sign_ins.ended_at(repr(data["user"]))
        return None if ended_at is not None and data.get("at", 0) <= ended_at else Visitor(data["user"])

    def session(self, visitor: Visitor) -> str:
        data = {"user": visitor.user_id, "id": visitor.session or secrets.token_hex(12)}
        return self.sign("session", data, self._settings.session_hours * 3600)

    def signed_in(self, session: str) -> Visitor | None:
        visitor = self.visitor_by_signature(session)
        return None if visitor is None or self._sign_ins.ended_at(_session_name(visitor)) else visitor

    def has_ended(self, session_id: str) -> bool:
        """Whether someone signed out of that session, as opposed to its expiring or its cookie being lost."""
        return self._sign_ins.ended_at(_session_name(Visitor(None, session=session_id))) is not None

    def visitor_by_signature(self, session: str) -> Visitor | None:
        """The session's visitor without the check for a sign-out, for when the store cannot be reached."""
        return Visitor(data["user"], session=data.get("id", "")) if (data := self.verify("session", session)) else None

    def sign_out(self, visitor: Visitor) -> None:
        longest = max(_LONGEST_LINK_MINUTES * 60, self._settings.session_hours * 3600)
        self._sign_ins.end(repr(visitor.user_id), _session_name(visitor), longest)

    def mark(self, visitor: Visitor) -> str:
        """A token that identifies the visitor in a URL without revealing their id. See `visitor_mark`."""
        return hmac.new(self._secret.encode(), repr([self._realm, visitor.user_id]).encode(), sha256).hexdigest()[:12]

    def link(self, user_id: str | None, minutes: float = 15) -> str:
        """A sign-in link for a user, or with None for the operator."""
        if not 0 < minutes <= _LONGEST_LINK_MINUTES:
            raise InvalidInput(f"--minutes must be above 0, and at most {_LONGEST_LINK_MINUTES:,} (30 days).")
        if user_id is not None:
            user_id = checked_name(self._memory, user_id, "--user")
        token = self.sign("link", {"user": user_id, "at": time.time()}, minutes * 60)
        return f"{self._origin()}/sign-in?token={token}"

    def note_address(self) -> None:
        """Save this server's address, so that `flow-memory link` in another process can find it."""
        with suppress(OSError):  # a server whose secret is in the settings may have no writable folder
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._address_file.write_text(self._settings.origin, encoding="utf-8")

    def _origin(self) -> str:
        if not self._settings.model_fields_set & {"host", "port", "public_url"}:
            with suppress(OSError):
                return self._address_file.read_text(encoding="utf-8")
        return self._settings.origin

    def _serializer(self, purpose: str) -> URLSafeSerializer:
        options = {"digest_method": sha256, "key_derivation": "hmac"}
        return URLSafeSerializer(self._secret, salt=f"{self._realm}:{purpose}", signer_kwargs=options)


def _session_name(visitor: Visitor) -> str:
    """Sessions made by release 0.1 have no id, so signing out of one ends all such sessions of that person."""
    return f"session {visitor.session or visitor.user_id!r}"


def _generated_secret(folder: Path) -> str:
    path = folder / "secret"
    try:
        if not path.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Link the finished file into place, so that processes which start together all read the same secret.
            with tempfile.NamedTemporaryFile(dir=folder) as draft, suppress(FileExistsError):
                draft.write(secrets.token_hex(32).encode())
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, path)
        secret, shared = path.read_bytes().strip().decode("latin-1"), os.name == "posix" and path.stat().st_mode & 0o077
    except OSError as error:
        raise InvalidInput(
            f"The signing secret cannot be kept in {path}: {error.strerror}. Set {UI_PREFIX}SECRET instead."
        ) from None
    if shared or len(secret) < 32:
        fault = "is open to other accounts" if shared else "is too short"
        raise InvalidInput(f"The signing secret in {path} {fault}. Delete the file, and a new one is made.")
    return secret
