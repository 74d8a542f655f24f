"""The `FLOW_MEMORY_*` settings."""

from typing import Any

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from flow_memory.errors import InvalidInput

PREFIX = "FLOW_MEMORY_"
MIB = 1024 * 1024
LONGEST_TTL = 100 * 365 * 86_400


class Settings(BaseSettings):
    """Described in docs/settings.md."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, frozen=True, allow_inf_nan=False, protected_namespaces=())

    url: SecretStr | None = None
    project: str = Field("default", min_length=1)
    block: str | None = None
    run_ttl: float = Field(86_400, gt=0, le=LONGEST_TTL)

    # A call must stop resending well before its receipt expires, five minutes on.
    timeout: float = Field(8, gt=0, le=120)
    max_connections: int = Field(50, ge=1, le=10_000)
    wait_for_replicas: int = Field(0, ge=0)

    embeddings: str | None = None
    models: str = ""
    judge_model: str | None = None
    model_api_key: SecretStr | None = None
    model_timeout: float = Field(60, gt=0)
    compact_every: int = Field(200, ge=0)
    history_days: float = Field(90, gt=0, le=36_500)

    max_key_length: int = Field(512, ge=1)
    max_value_bytes: int = Field(MIB, ge=1)
    max_depth: int = Field(128, ge=1, le=190)
    max_call_items: int = Field(100_000, ge=1)
    max_call_bytes: int = Field(32 * MIB, ge=1)
    max_items: int = Field(1_000_000, ge=1)

    def __reduce__(self) -> tuple[Any, ...]:
        # Prefect hashes an argument's pickle for a task's cache key. Pydantic's own holds a set, whose
        # order differs from one process to the next.
        return _unpickled, (dict(self),)


def _unpickled(fields: dict[str, Any]) -> Settings:
    return Settings.model_construct(**fields)


def load_settings(**overrides: Any) -> Settings:
    """Read the environment. Overrides that are not None come first."""
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        problems = (f"{PREFIX}{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
        raise InvalidInput(f"A setting is not valid. {'; '.join(problems)}.") from None
