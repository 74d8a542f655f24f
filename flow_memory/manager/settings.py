"""The `FLOW_MEMORY_UI_*` settings."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, HttpUrl, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from flow_memory.errors import InvalidInput
from flow_memory.settings import PREFIX

UI_PREFIX = f"{PREFIX}UI_"
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class ManagerSettings(BaseSettings):
    """Described in docs/reference/manager-access.md."""

    model_config = SettingsConfigDict(env_prefix=UI_PREFIX, frozen=True, allow_inf_nan=False)

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8642, ge=0, le=65_535)
    public_url: HttpUrl | None = None
    secret: SecretStr | None = Field(None, min_length=32)
    session_hours: float = Field(12, gt=0, le=24 * 365)
    trust_proxy: str = ""
    user_header: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")

    @field_validator("public_url")
    @classmethod
    def _only_an_origin(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.path != "/" or url.query or url.fragment or url.username or url.password):
            raise ValueError("give only a scheme, a host and a port, such as https://memory.example.com")
        return url

    @field_validator("trust_proxy")
    @classmethod
    def _only_networks(cls, text: str) -> str:
        _networks(text)
        return text

    @property
    def proxies(self) -> list[IPv4Network | IPv6Network]:
        return _networks(self.trust_proxy)

    @property
    def local_origin(self) -> str:
        host = _EVERY_ADDRESS.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def origin(self) -> str:
        """The scheme, host and port at which browsers reach the pages."""
        return str(self.public_url).rstrip("/") if self.public_url else self.local_origin

    @property
    def host_names(self) -> set[str | None]:
        return {*LOOPBACK_NAMES, urlsplit(self.local_origin).hostname, urlsplit(self.origin).hostname}


def _networks(text: str) -> list[IPv4Network | IPv6Network]:
    return [ip_network(each.strip()) for each in text.split(",") if each.strip()]


def load_manager_settings(**overrides: Any) -> ManagerSettings:
    """Read the environment. The overrides are the command's options, and win unless they are None."""
    given = {name: value for name, value in overrides.items() if value is not None}
    try:
        settings = ManagerSettings(**given)
    except ValidationError as error:
        problems = []
        for each in error.errors():
            name = str(each["loc"][0])
            source = f"--{name.replace('_', '-')}" if name in given else UI_PREFIX + name.upper()
            problems.append(f"{source}: {each['msg'].removeprefix('Value error, ')}")
        raise InvalidInput(f"A setting is not valid. {'; '.join(problems)}.") from None
    if bool(settings.proxies) != bool(settings.user_header):
        raise InvalidInput("Signing in by proxy needs both --trust-proxy and --user-header. Pass both, or neither.")
    return settings
