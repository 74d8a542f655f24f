from decimal import Decimal
from itertools import islice

import pytest

from flow_memory import InvalidInput
from flow_memory.files.json_reader import json_array, json_lines, lines_of_values, parse
from flow_memory.files.text import Source


def source(text):
    return Source(text.encode(), "f", None, longest_row=1000)


def test_a_fraction_keeps_all_its_digits():
    assert parse("[0.12345678901234567891]") == [Decimal("0.12345678901234567891")]


def test_a_repeated_key_is_refused_unless_it_is_kept_as_written():
    text = '{"a": 1.10, "a": NaN}'
    assert parse(text, as_written=True) == (("a", "1.10"), ("a", "NaN"))
    with pytest.raises(InvalidInput, match="'a' twice"):
        parse(text.replace("NaN", "2"))


@pytest.mark.parametrize(
    ("text", "advice"),
    [("[\n1,]", "Remove the comma"), ("[\n// a\n1]", "Remove the comment"), ("[\n1 2]", "character 3")],
)
def test_a_syntax_error_gives_the_line_and_the_remedy(text, advice):
    with pytest.raises(InvalidInput, match=f"^f, line 2: This is not valid JSON.*{advice}"):
        parse(text, name="f")


def test_each_value_can_be_traced_to_its_line():
    text = '{\n"a": [\n1,\n\n"b"],\n"c": null}'
    assert list(islice(lines_of_values(text), 5)) == [1, 2, 3, 5, 6]


def test_json_lines_are_numbered_with_the_empty_ones():
    assert list(json_lines(source('{"a": 1}\r\n\r\n{"a": 2}'))) == [(1, {"a": 1}), (3, {"a": 2})]


def test_records_are_found_under_a_key_and_the_other_keys_are_noted():
    file = source('{"count": 2, "rows": [{"a": 1}, {"a": 2}]}')
    assert list(json_array(file)) == [(1, {"a": 1}), (2, {"a": 2})]
    assert file.notes == ["The key 'count' holds no records, and was passed over."]
