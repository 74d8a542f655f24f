"""One refusal names every bad row or item, and each front end words its advice its own way."""

import json
import re

import pytest

from flow_memory import InvalidInput, LimitExceeded
from flow_memory.cli import output
from flow_memory.errors import ForDeveloper, worded
from flow_memory.facts.files.reader import read_document
from flow_memory.manager import display
from flow_memory.settings import Settings


def refusal(text, name, **settings):
    with pytest.raises(InvalidInput) as raised:
        read_document(Settings(**settings), text, name=name)
    return raised.value


def test_each_bad_row_has_a_line_and_the_advice_is_given_once():
    text = "content,expires_at,owner\nRuns,soon,\nSwims,,\nSings,,bob\nReads,later,"
    assert str(refusal(text, "f.csv")).splitlines() == [
        "f.csv, row 2: expires_at is not a time.",
        "f.csv, row 4: The owner is not one of 'user', 'self'.",
        "f.csv, row 5: expires_at is not a time.",
        "Nothing was imported. Write the time as 2027-01-31 or 2027-01-31T09:00:00Z. Correct the owner, or remove it.",
    ]


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("f.json", '[\n7,\n"Runs",\n" ",\n{"content": ["a"]}]', [2, 4, 5]),
        (
            "f.json",
            '{"format_version": 1,\n"identity": {"a": [],\n"b": []},\n"facts": [\n{"owner": "self"}]}',
            [2, 3, 5],
        ),
        ("f.jsonl", '{"name": "Ana", "observations": [1]}\n{"content": "Runs"}\n{"content": 2}', [1, 3]),
        ("f.jsonl", '{"content": "Runs"}\n{"content": \n{"content": 2}\n{content}', [2, 3, 4]),
        ("f.csv", "content,category\nTea,food\nFigs, dried,food\n,food\nKale,food\nRuns\nRye,food", [3, 4, 6]),
        ("f.csv", "content,category\nRuns", [2]),
        ("f.yaml", "food:\n- [a]\n- Tea\npets:\n  cats:\n  - [b]", [2, 6]),
        ("f.md", '- escaped: "a\n- Runs\n- escaped: "b\n# The agent\'s identity\n- Rex', [1, 3, 5]),
    ],
)
def test_every_bad_line_is_named(name, text, lines):
    assert sorted(map(int, re.findall(r"(?:line|row) (\d+):", str(refusal(text, name))))) == lines


def test_json_on_one_line_is_refused_by_item():
    text = json.dumps({"facts": ["Runs", 7, {"name": "Ana", "observations": ["Sings", 8]}]})
    places = re.findall(r"f.json, (.*), line 1: A fact must be text", str(refusal(text, "f.json")))
    assert places == ['item 2 of "facts"', 'item 2 of item 3 of "facts"']


@pytest.mark.parametrize("bad", [50, 51, 5000])
def test_up_to_fifty_are_named(bad):
    message = str(refusal(json.dumps([7] * bad, indent=1), "f.json"))
    assert re.findall(r"line (\d+)", message) == [str(line) for line in range(2, 52)]
    assert ("and there are more." in message) == (bad > 50)


def test_each_fact_that_is_too_long_is_named_and_too_many_facts_only_once():
    error = refusal("- coffee\n- tea\n- cognac\n- ale\n- gin\n- rum", "f.md", max_value_bytes=3, max_call_items=2)
    assert type(error) is LimitExceeded
    assert re.findall(r"line (\d+)", str(error)) == ["1", "3", "5"]


@pytest.mark.parametrize(
    ("ids", "name", "text", "python", "command", "page"),
    [
        (("ada",), "f.html", "<p>Runs</p>", "Pass model= to", "Pass --model to", "“Read it with” to"),
        (("ada",), "f.txt", b"Caf\xe9", "encoding='cp1252'", "--encoding cp1252", "“Encoding” to “cp1252”"),
        (("ada",), "f.json", '[{"text": "a", "owner": "self"}]', "Pass agent_id=.", "Pass --agent.", "one agent"),
        ((None, "rex"), "f.json", '[{"text": "a", "owner": "user"}]', "Pass user_id=.", "Pass --user.", "a user"),
        (("ada",), "f.csv", "text,category\na,bb\nc\nd,ee\nf", *["Put quotes around"] * 3),
        (("ada",), "f.csv", "text,expires_at\na,soon", *["Write the time as 2027-01-31"] * 3),
    ],
)
def test_advice_is_worded_for_python_the_command_and_the_pages(flow_memory, ids, name, text, python, command, page):
    with pytest.raises(InvalidInput) as raised:
        flow_memory.facts(*ids).import_text(text, name=name)
    for_command = output.explain(raised.value)
    for_page = worded(raised.value, lambda remedy: "" if isinstance(remedy, ForDeveloper) else display.remedy(remedy))
    assert python in str(raised.value) and command in for_command and page in for_page
    assert "=" not in for_command + for_page
