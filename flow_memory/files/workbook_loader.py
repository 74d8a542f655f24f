"""Opens a workbook with openpyxl, with a limit on the memory that it takes, and with its texts as they were saved."""

import re
import warnings
from typing import IO, Any, BinaryIO, cast
from zipfile import ZipFile

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from flow_memory.errors import ForDeveloper, LimitExceeded
from flow_memory.files.text import Source
from flow_memory.settings import MIB

_MAX_SHARED_BYTES = 256 * MIB
"""The limit for a workbook's parts other than sheets and media. They hold its texts, which openpyxl keeps in memory."""
_MARKUP_BYTES = 4 * MIB
"""Room for the tags of a row that uses all of Excel's columns."""

_SHEET_OR_MEDIA = re.compile(r"xl/(?:worksheets/[^/]+$|media/)")
_ENTRY = re.compile(rb"<(?:\w+:)?(?:row|si|mergeCell|hyperlink|conditionalFormatting|dataValidation)\b")
"""Matches the start of a row, of a shared text, or of an item of the long lists that can follow a sheet's rows."""


def load(source: Source, file: BinaryIO, *, values: bool) -> Any:
    """Return the workbook, to be read as a stream. Its cells have the formulas' results if `values` is true."""
    reader = _Reader(file, read_only=True, data_only=values, keep_links=False)
    reader.archive = _Archive(source, file)
    parts = reader.archive.infolist()
    if sum(part.file_size for part in parts if not _SHEET_OR_MEDIA.match(part.filename)) > _MAX_SHARED_BYTES:
        raise LimitExceeded(f"{source.name} has over {_MAX_SHARED_BYTES // MIB} MiB of text. Save it as CSV.")
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # openpyxl warns about styles
            reader.read()
    except ValueError as error:  # openpyxl wraps the real error in a general one
        raise error.__cause__ or error from None
    return reader.wb


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """Keep the escapes. openpyxl deletes every "x005F_", after which the text "_x000D_" reads as a line break."""
        if part := cast(Any, self.package).find(SHARED_STRINGS):
            with self.archive.open(part.PartName[1:]) as xml:
                for _, node in iterparse(xml):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(cast(Text, Text.from_tree(node)).content)
                        node.clear()


class _Archive(ZipFile):
    """Refuses a row or a text that is far too long while it is unpacked, before the XML parser holds all of it."""

    def __init__(self, source: Source, file: BinaryIO) -> None:
        super().__init__(file)
        self._source = source

    def open(self, *args: Any, **options: Any) -> IO[bytes]:
        part: Any = super().open(*args, **options)
        read, entry_bytes = part.read, 0

        def limited_read(size: int = -1) -> bytes:
            nonlocal entry_bytes
            chunk: bytes = read(size)
            if size > 0:  # a part that is read whole is within _MAX_SHARED_BYTES
                entry_bytes = 0 if _ENTRY.search(chunk) else entry_bytes + len(chunk)
            if entry_bytes > self._source.longest_row + _MARKUP_BYTES:
                raise LimitExceeded(
                    f"{self._source.name} has a cell or a row that is far over the limit for a record.",
                    "Shorten it.",
                    ForDeveloper("If the record is that large, raise FLOW_MEMORY_MAX_VALUE_BYTES."),
                )
            return chunk

        part.read = limited_read
        return cast(IO[bytes], part)
