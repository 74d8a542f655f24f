import pytest

from flow_memory import InvalidInput
from flow_memory.codec.json_text import parse_json


@pytest.mark.parametrize(
    "text",
    [
        '{"a": "```"}',
        '\ufeff \u00a0{"a": "```"}\r\n',
        '```json\n{"a": "```"}\n```',
        '\ufeff```JSON\r\n{"a": "```"}\r\n```\r\n',
        '```\n{"a": "```"}```',
        '~~~json\n{"a": "```"}\n~~~',
        'Here it is:\n\n```json\n{"a": "```"}\n```\nAnything else?',
        '```sh\nls\n```\n```json\n{"a": "```"}\n```',
        '```json {"a": "```"} ```',
    ],
)
def test_json_is_found_as_models_and_people_write_it(text):
    assert parse_json(text) == {"a": "```"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1"),
        ("\ufeff[1 2]", "line 1, column 4"),
        ('Sure:\n```json\n{\n  "a": oops\n}\n```', "line 4, column 8"),
        ('["NaN",\n NaN]', "cannot hold at line 2, column 2"),
        ("[1e999]", "cannot hold at line 1, column 2"),
        ("[" * 100_000, "Nested too deeply"),
        ("```\n1\n```\n```\n2\n```", "2 code fences"),
        ({"a": 1}, "is a dict, not text"),
    ],
    ids=lambda text: repr(text)[:30],
)
def test_what_cannot_be_parsed_is_refused_with_its_position(text, message):
    with pytest.raises(InvalidInput, match=message):
        parse_json(text)
