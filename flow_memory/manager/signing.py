"""Signed, expiring tokens, each good for one purpose, one project and one store."""

import os
import secrets
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from itsdangerous import BadData, URLSafeSerializer
from platformdirs import user_data_path

from flow_memory.admin.fingerprint import fingerprint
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


class Signer:
    def __init__(self, memory: Memory, settings: ManagerSettings) -> None:
        self._memory, self._settings = memory, settings
        self._folder = user_data_path("flow-memory", appauthor=False) / "manager"
        self._secret = settings.secret.get_secret_value() if settings.secret else _generated_secret(self._folder)
        self._realm = fingerprint(memory)
        # Browsers share cookies among a host's ports, where the managers of other projects may be.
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

    def visitor(self, purpose: str, token: str) -> Visitor | None:
        data = self.verify(purpose, token)
        return None if data is None else Visitor(data["user"])

    def link(self, user_id: str | None, minutes: float = 15) -> str:
        """A sign-in for a user, or for the operator."""
        if not 0 < minutes <= _LONGEST_LINK_MINUTES:
            raise InvalidInput(f"--minutes must be above 0, and at most {_LONGEST_LINK_MINUTES:,} (30 days).")
        if user_id is not None:
            user_id = checked_name(self._memory, user_id, "--user")
        return f"{self._origin()}/sign-in?token={self.sign('link', {'user': user_id}, minutes * 60)}"

    def note_address(self) -> None:
        """So that `link`, in another process, need not be told where this server is."""
        with suppress(OSError):  # with a secret in the settings, the server needs no folder that it can write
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


def _generated_secret(folder: Path) -> str:
    path = folder / "secret"
    try:
        if not path.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Linked into place when whole, so that processes which start together agree on one.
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
