from pathlib import Path

import pytest

from flow_memory import InvalidInput
from flow_memory.files.formats import Formats

FORMATS = Formats("csv", "jsonl", ndjson="jsonl")


@pytest.mark.parametrize(
    ("name", "given", "format"), [("a.CSV", None, "csv"), ("a.ndjson", None, "jsonl"), ("a.csv", ".JSONL", "jsonl")]
)
def test_the_format_is_the_given_one_or_else_the_extension(name, given, format):
    assert FORMATS.of_file(Path(name), given) == format


@pytest.mark.parametrize(("name", "given"), [("a.pdf", None), ("a", None), ("a.csv", "pdf"), ("a.csv", 3)])
def test_an_unknown_format_is_refused_with_the_accepted_ones(name, given):
    with pytest.raises(InvalidInput, match=r"one of '?csv'?, '?jsonl"):
        FORMATS.of_file(Path(name), given)
