"""A caller's facts, whole: editing, with compaction, files and tools on top.

Files and tools are imported when used, to keep the command's start short.
"""

import logging
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from flow_memory.codec import arguments
from flow_memory.facts import compaction, searching
from flow_memory.facts.compaction import CompactionReport
from flow_memory.facts.editing import Editor
from flow_memory.facts.files.document import Document, format_named
from flow_memory.facts.importing import ImportReport, checked_drafts, store_drafts
from flow_memory.facts.items import Draft, checked_category, length_warning
from flow_memory.facts.repository import Edit

logger = logging.getLogger("flow_memory")

Progress = Callable[[int, int], None]
"""Called with the number of pieces done, and the number in all."""


class Facts(Editor):
    """From `Memory.facts`. No call reaches another user's facts, or another agent's own."""

    def compact(self, dry_run: bool = False) -> CompactionReport:
        """Merge duplicates, move out what has expired, and prune old history. What is moved can be restored."""
        return compaction.compact(
            self._repository, self._partitions, dry_run=arguments.flag(dry_run, "dry_run"), ask_model=True
        )

    def export(self, format: str = "json") -> str:
        """The facts that the caller sees, as `"json"`, `"yaml"`, `"markdown"` or `"txt"`."""
        from flow_memory.facts.files.writing import write_document

        format = format_named(format)
        drafts = [Draft(**vars(item)) for item in searching.listed(self._repository, self._partitions)]
        return write_document(Document(drafts, list(self.categories()), self.identity()), format)

    def import_file(
        self,
        path: str | PathLike[str],
        *,
        model: Any = None,
        format: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> ImportReport:
        """Add a file's facts, all or none. With a language `model`, the file can be any text."""
        from flow_memory.files.text import read_bytes

        data = read_bytes(path)
        return self.import_text(
            data, name=Path(path).name, model=model, format=format, dry_run=dry_run, progress=progress
        )

    def import_text(
        self,
        text: str | bytes,
        *,
        name: str = "",
        model: Any = None,
        format: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> ImportReport:
        """The same for a file's contents. Its `name`, if it has one, tells the format and is used in errors."""
        from flow_memory.facts.files.reading import read_document
        from flow_memory.files.text import decode_text

        if model is None:
            document = read_document(self._settings, text, name=name, format=format)
        else:
            from flow_memory.facts.files.extraction import extract_document

            document = extract_document(
                self._settings, decode_text(text, name), model, list(self.categories()), progress
            )
        return self.import_document(document, dry_run=dry_run)

    def import_document(self, document: Document, *, dry_run: bool = False) -> ImportReport:
        """Store what a dry run previewed, without asking the model again."""
        drafts = checked_drafts(self._settings, document)
        empty = set(map(checked_category, document.categories)) - {draft.category for draft in drafts}
        attributes = self._checked_attributes(document.identity)
        if attributes or any(draft.owner == "self" for draft in drafts):
            self._require_agent("A part of this file")

        def work(edit: Edit) -> ImportReport:
            for name in sorted(empty):
                edit.set(self._partitions[0].categories, name, True)
            self._merge_identity(attributes, edit)
            return ImportReport(*store_drafts(edit, drafts, self._partition), document)

        report = self._write(work, dry_run=arguments.flag(dry_run, "dry_run"))
        if not dry_run:
            for warning in filter(None, (length_warning(draft.content) for draft in report.added)):
                logger.warning(warning)
        return report

    def tools(self, allow: Iterable[str] | None = None, *, on_error: str = "raise") -> list[Callable[..., Any]]:
        """Plain typed functions for an agent framework: those in `allow` that the user has authorised.

        With `on_error="output"`, a mistake or a refusal comes back to the model as `{"error": ...}`.
        """
        from flow_memory.facts.tools import bound_tool, offered_tools

        raises = arguments.choice(on_error, "on_error", ("raise", "output")) == "raise"
        names, chosen = offered_tools(self, allow), self.authorized()
        return [bound_tool(self, name, raises) for name in names if chosen is None or name in chosen]
