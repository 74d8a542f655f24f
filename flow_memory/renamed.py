"""Lets a pickle from an earlier release find its classes and functions, which it names by their module at the time."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# Each earlier module that a pickle can name, with the module that has its contents today.
_MOVED = {
    "codec.parsing": "codec.json_text",
    "collections.awaited": "collections.async_collection",
    "commands": "codec",
    "commands.actions": "store.actions",
    "commands.arguments": "codec.arguments",
    "commands.parsing": "codec.json_text",
    "commands.values": "codec.values",
    "facts.awaited": "facts.async_facts",
    "facts.cabinet": "facts.repository",
    "facts.importing": "facts.file_import",
    "facts.learning": "facts.learn",
    "facts.remembering": "facts.remember",
    "files.objects": "files.json_reader",
    "nodes.blocks": "nodes.retries.units",
    "store.jobs": "store.queue",
    "store.locks": "store.lock",
    "store.watermarks": "store.watermark",
}
_RENAMED = {"Cabinet": "Repository"}


class _EarlierModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that look through sys.modules must not cause imports
            raise AttributeError(name)
        moved_to = _MOVED[self.__name__.removeprefix("flow_memory.")]
        return getattr(import_module(f"flow_memory.{moved_to}"), _RENAMED.get(name, name))


def register_earlier_modules() -> None:
    for module in _MOVED:
        sys.modules[f"flow_memory.{module}"] = _EarlierModule(f"flow_memory.{module}")
