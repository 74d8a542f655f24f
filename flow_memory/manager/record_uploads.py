"""An uploaded file of records, the choices that were made for it, and the operations that preview and import it."""

import csv
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from flow_memory.aliases import Progress
from flow_memory.collections.results import RecordsImported
from flow_memory.collections.schema import Record
from flow_memory.errors import FlowMemoryError, InvalidInput
from flow_memory.manager.operations import Operation
from flow_memory.manager.page import OperatorPage
from flow_memory.manager.record_lists import editor_of

if TYPE_CHECKING:
    from flow_memory.collections.file_import import FileImport

_NUMBERS = ("header_row", "last_row")
_LISTS = ("ignore", "as_text", "as_decimal", "search")
OPTIONS = ("key", "encoding", "delimiter", "decimal_mark", "date_order", "sheet", *_NUMBERS, *_LISTS)


@dataclass(frozen=True)
class Upload:
    """What the import's form holds."""

    into: str = ""
    """The collection whose page the form was opened from, if any."""
    back: str = ""
    choices: dict[str, str] = field(default_factory=dict)
    """The text of the form's fields: `into`, and the `OPTIONS`."""
    types: dict[str, type] = field(default_factory=dict)
    """The types that were chosen for the fields of a new collection, in place of the proposed ones."""
    file_name: str = ""
    data: bytes = b""

    @property
    def collection(self) -> str:
        return self.into or self.choices["into"].strip() or Path(self.file_name).stem

    def with_key(self, key: str) -> "Upload":
        return replace(self, choices=self.choices | {"key": key})

    @contextmanager
    def opened(self, page: OperatorPage, progress: Progress, *, proposes_key: bool = False) -> Iterator["FileImport"]:
        options: dict[str, Any] = self._options() | {"types": self.types, "proposes_key": proposes_key}
        with TemporaryDirectory() as folder:
            path = Path(folder, self.file_name)
            path.write_bytes(self.data)
            try:
                yield editor_of(page, self.collection).file_import(path, progress, **options)
            except InvalidInput as error:
                raise InvalidInput(error.problem.replace(str(path), path.name), *error.remedies) from None

    def _options(self) -> dict[str, Any]:
        """The choices as arguments of `import_file`. A bad row number stays text, for that call to refuse."""
        given: dict[str, Any] = {name: text for name in OPTIONS if (text := self.choices[name].strip())}
        for name, text in given.items():
            if name in _LISTS:
                rows = csv.reader(text.splitlines(), skipinitialspace=True)
                given[name] = [each.strip() for row in rows for each in row if each.strip()]
            elif name in _NUMBERS and re.fullmatch(r"[0-9]{1,9}", text):
                given[name] = int(text)
        return given


class Previewed(NamedTuple):
    upload: Upload
    """With the key that was proposed, if one was."""
    report: RecordsImported
    added: list[Record]
    """The first of the records that would be added."""

    @property
    def key(self) -> str:
        """The key's field, or an empty string if the file has no column for it."""
        key = self.report.schema.key
        return key if not self.added or any(key in record for record in self.added) else ""


class Preview(Operation[Previewed]):
    def __init__(self, upload: Upload, *, proposes_key: bool = False, reason: str = "") -> None:
        super().__init__(f"Previewing {upload.file_name}", "Reading the file", "Checking the records")
        self.upload, self.proposes_key, self.reason = upload, proposes_key, reason
        """`reason` says why this is shown in place of an import that was confirmed."""
        self.confirmed: Import | None = None

    def work(self, page: OperatorPage) -> Previewed:
        upload = self.upload
        with upload.opened(page, self.progress, proposes_key=self.proposes_key) as file:
            report = file.run(dry_run=True)
        if report.created and not report.schema.generates_keys and not upload.choices["key"].strip():
            upload = upload.with_key(report.schema.key)
        return Previewed(upload, report, file.first_added)


class Import(Operation[RecordsImported]):
    def __init__(self, preview: Preview, seen: str | None) -> None:
        self.preview, self.upload, self._seen = preview, preview.outcome.result().upload, seen
        super().__init__(f"Importing {self.upload.file_name}", "Reading the file", "Storing the records", "Embedding")

    def work(self, page: OperatorPage) -> RecordsImported:
        """The idempotency key lets it be tried again if the database gave no answer to the commit."""
        try:
            with self.upload.opened(page, self.progress) as file:
                return file.run(if_matches=self._seen, idempotency_key=self.preview.id)
        except FlowMemoryError as error:  # the operator may have left the page that would say so
            logging.getLogger("flow_memory").warning("The import of %s failed. %s", self.upload.file_name, error)
            raise

    @property
    def has_failed(self) -> bool:
        return self.outcome.done() and self.outcome.exception() is not None
