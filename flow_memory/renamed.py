"""Lets a pickle from an earlier release find its classes, which it names by the module that they were in."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# An earlier module -> a name in it -> where that is now.
_MOVED = {
    "commands": {},
    "commands.actions": {"Unset": "store.actions:Unset"},
    "commands.values": {name: f"codec.values:{name}" for name in ("Contents", "DamagedValue", "Item")},
    "facts.cabinet": {"Cabinet": "facts.repository:Repository"},
}


class _EarlierModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not (place := _MOVED[self.__name__.removeprefix("flow_memory.")].get(name)):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, _, its_name = place.partition(":")
        return getattr(import_module(f"flow_memory.{module}"), its_name)


def register_earlier_modules() -> None:
    for module in _MOVED:
        sys.modules[f"flow_memory.{module}"] = _EarlierModule(f"flow_memory.{module}")
