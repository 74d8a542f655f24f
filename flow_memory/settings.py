"""The `FLOW_MEMORY_*` settings.

Importing pydantic would be half of the command's start, so it is loaded only to read a number or a flag.
"""

import os
import re
from dataclasses import Field, dataclass, field, fields
from typing import Annotated, Any, TypeVar

from flow_memory.errors import InvalidInput

PREFIX = "FLOW_MEMORY_"
UNDER_FIXTURE = "_FLOW_MEMORY_FIXTURE"
"""The variable by which the pytest fixture tells the nodes that it is in use. It is not a setting."""
MIB = 1024 * 1024
LONGEST_TTL = 100 * 365 * 86_400

N = TypeVar("N", int, float)


def _number(default: N, **bounds: float) -> N:
    return field(default=default, metadata={"allow_inf_nan": False, **bounds})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Described in docs/reference/settings.md."""

    url: str | None = field(default=None, repr=False)
    collections_url: str | None = field(default=None, repr=False)
    project: str = "default"
    block: str | None = None
    run_ttl: float = _number(86_400, gt=0, le=LONGEST_TTL)

    # A call must stop resending well before its receipt expires, five minutes on.
    timeout: float = _number(8, gt=0, le=120)
    max_connections: int = _number(50, ge=1, le=10_000)
    wait_for_replicas: int = _number(0, ge=0)

    require_owner: bool = False
    trust_owner_index: bool = False

    embeddings: str | None = None
    models: str = field(default="", repr=False)
    judge_model: str | None = field(default=None, repr=False)
    model_api_key: str | None = field(default=None, repr=False)
    model_timeout: float = _number(60, gt=0)
    model_max_tokens: int = _number(0, ge=0)
    cache_bytes: int = _number(256 * MIB, ge=0)
    compact_every: int = _number(200, ge=0)
    history_days: float = _number(90, gt=0, le=36_500)

    max_key_length: int = _number(512, ge=1)
    max_value_bytes: int = _number(MIB, ge=1)
    max_message_bytes: int = _number(32 * MIB, ge=1)
    max_depth: int = _number(128, ge=1, le=190)
    max_call_items: int = _number(100_000, ge=1)
    max_call_bytes: int = _number(32 * MIB, ge=1)
    max_items: int = _number(1_000_000, ge=1)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle can end up in Prefect's result storage, so it holds no model's key. An address can hold one too."""
        left_out = {"model_api_key", "models"}
        if re.search("://.*[@?]", self.judge_model or ""):
            left_out.add("judge_model")
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """What was left out comes from the environment of the process that loads it."""
        for name in ("model_api_key", "models", "judge_model"):
            vars(self)[name] = os.environ.get(PREFIX + name.upper(), getattr(Settings, name))
        vars(self).update(state)


VARIABLES = {PREFIX + setting.name.upper(): setting for setting in fields(Settings)}


def load_settings() -> Settings:
    given: dict[str, Any] = {}
    for variable, setting in VARIABLES.items():
        if (text := os.environ.get(variable)) is not None:
            given[setting.name] = _parsed(variable, setting, text) if setting.type in (int, float, bool) else text
    if given.get("project") == "":
        raise InvalidInput(f"{PREFIX}PROJECT is empty. Give it a name, or leave it unset.")
    return Settings(**given)


def _parsed(variable: str, setting: Field[Any], text: str) -> Any:
    import pydantic

    bounded = Annotated[setting.type, pydantic.Field(**setting.metadata)]  # type: ignore[name-defined]
    try:
        return pydantic.TypeAdapter(bounded).validate_python(text)
    except pydantic.ValidationError as error:
        raise InvalidInput(f"{variable} is not valid. {error.errors()[0]['msg']}.") from None
