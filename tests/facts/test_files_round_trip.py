import json
from datetime import UTC, datetime

import pytest
import yaml
from hypothesis import example, given, seed
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from flow_memory.facts.files.document import FORMATS, Document
from flow_memory.facts.files.export import write_document
from flow_memory.facts.files.reader import read_document
from flow_memory.facts.items import Draft
from flow_memory.settings import Settings

SETTINGS = Settings()
NOON = datetime(2026, 12, 25, 12, tzinfo=UTC)
SAMPLE = Document(
    [
        Draft("Prefers tabs", "code_style", "user", "20261225_a3f2", NOON, NOON),
        Draft("Café order:\n- flat white", "food", "user", "20261225_1234", NOON, NOON, NOON.replace(year=2099)),
        Draft("Reviews tests first", "code_style", "self", "20261225_0e10", NOON, NOON),
    ],
    ["code_style", "food", "travel"],
    {"name": "Rex"},
)

MARKUP = [
    *"#-*+>\\\"'`:|[]{}!&%•= \t\n\r\0\x1b\x85\xa0\u2028\ufeff😀a",
    *("1.", "2) ", "- ", "## ", "\n\n", "\n  ", "---", "===", "```", "<!--", "-->", "[x] ", "no", "null", "**"),
    *('escaped: "', "\\n", "format_version: 2", "facts:", "- content: ", "Facts about the user"),
    *("(1) ", "(2) ", "a) ", "<div>", "| a |", "|---|", "[2026-01-05] - ", "[ ] ", "§", " (the agent's own)", "\n\t"),
]
any_text = st.one_of(st.text(), st.lists(st.sampled_from(MARKUP), max_size=8).map("".join)).filter(str.strip)
names = st.one_of(
    st.text("az09_-", min_size=2, max_size=6),
    st.sampled_from(["x" * 50, "facts", "identity", "notes", "null", "no", "---"]),
)
moments = st.datetimes(timezones=st.just(UTC))
drafts = st.builds(
    Draft,
    any_text.map(str.strip),
    names,
    st.sampled_from(["user", "self"]),
    st.integers(0, 0xFFFF).map("20261225_{:04x}".format),
    moments,
    moments,
    st.none() | moments,
)


def essence(document):
    return sorted((fact.owner, fact.category, fact.content) for fact in document.facts)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.slow
@hypothesis_settings(max_examples=100)
@given(st.lists(drafts, max_size=4), st.lists(names, max_size=2), st.dictionaries(any_text, any_text, max_size=2))
def test_whatever_is_exported_comes_back(format, facts, categories, identity):
    text = write_document(Document(facts, categories, identity), format)

    back = read_document(SETTINGS, text.encode(), format=format)

    assert essence(back) == essence(Document(facts))
    assert set(back.categories) == {*categories, *(fact.category for fact in facts)}
    assert back.identity == identity
    if format in ("json", "yaml"):
        assert back.facts == facts
    assert read_document(SETTINGS, text) == back


@pytest.mark.parametrize("format", ["markdown", "txt"])
@seed(1)
@pytest.mark.slow
@hypothesis_settings(max_examples=300)
@given(st.lists(any_text, min_size=1, max_size=4).map("\n".join).map(str.strip))
@example("Foods to avoid\n(1) peanuts\n(2) shrimp")
@example("Dislikes:\n•olives\n\n    a | b\n    --|--")
def test_a_fact_of_any_text_comes_back_as_one_fact(format, content):
    facts = [Draft(content, "dislikes", "user"), Draft("Olives", "dislikes", "user")]
    back = read_document(SETTINGS, write_document(Document(facts), format))
    assert (back.facts, back.passed_over) == (facts, [])


def test_what_a_person_adds_to_an_export_is_read_as_theirs():
    text = write_document(SAMPLE, "markdown") + "\nGoes by train.\n\n- Stops\n\t- Lyon\n\n## Dislikes\n- Olives\n"
    added = set(essence(read_document(SETTINGS, text))) ^ set(essence(SAMPLE))
    assert added == {
        ("user", "travel", "Goes by train."),
        ("user", "travel", "Stops: Lyon"),
        ("user", "dislikes", "Dislikes: Olives"),
    }


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_an_export_survives_being_saved_again(format, encoding, line_end):
    data = write_document(SAMPLE, format).replace("\n", line_end).encode(encoding)
    assert essence(read_document(SETTINGS, data)) == essence(SAMPLE)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", ["facts.txt", "facts.md", "facts.bak"])
def test_an_export_under_another_extension_keeps_its_owners(format, name):
    assert essence(read_document(SETTINGS, write_document(SAMPLE, format), name=name)) == essence(SAMPLE)


@pytest.mark.parametrize("format", ["markdown", "txt"])
def test_a_title_and_new_headings_change_no_owner(format):
    text = write_document(SAMPLE, format).replace("- Reviews", "# Habits\n- Reviews")
    back = read_document(SETTINGS, f"Backup of Friday\n\n{text}\n## Pets\n- Has a cat\n", format=format)
    assert {fact.content[:7]: fact.owner for fact in back.facts} == {
        "Reviews": "self",
        "Prefers": "user",
        "Café or": "user",
        "Has a c": "user",
    }


@pytest.mark.parametrize("format", ["markdown", "txt"])
@pytest.mark.parametrize("title", ["The agent's own facts", "Facts about the user"])
def test_a_renamed_section_changes_no_owner(format, title):
    text = write_document(Document(SAMPLE.facts), format).replace(title, "Backup")
    back = read_document(SETTINGS, text, format=format)
    assert [fact.content for fact in back.facts if fact.owner == "self"] == ["Reviews tests first"]
    assert back.categories == ["code_style", "food"]


VERSION_1 = {
    "markdown": """\
# The agent's identity

- name: Rex

# The agent's own facts

## code_style (the agent's own)

- Reviews tests first

# Facts about the user

## code_style

- Prefers tabs

## food

- Café order:
  \\- flat white

## travel
""",
    "txt": """\
The agent's identity
====================

- name: Rex

The agent's own facts
=====================

[code_style (the agent's own)]
- Reviews tests first

Facts about the user
====================

[code_style]
- Prefers tabs

[food]
- Café order:
  \\- flat white

[travel]
""",
}


@pytest.mark.parametrize("format", VERSION_1)
def test_the_text_formats_stay_as_released(format):
    assert write_document(SAMPLE, format) == VERSION_1[format]
    assert essence(read_document(SETTINGS, VERSION_1[format])) == essence(SAMPLE)


@pytest.mark.parametrize(("format", "load"), [("json", json.loads), ("yaml", yaml.safe_load)])
def test_other_programs_read_the_data_formats_as_released(format, load):
    assert load(write_document(Document(SAMPLE.facts[1:2], ["travel"], SAMPLE.identity), format)) == {
        "format_version": 1,
        "identity": {"name": "Rex"},
        "categories": ["travel", "food"],
        "facts": [
            {
                "item_id": "20261225_1234",
                "content": "Café order:\n- flat white",
                "category": "food",
                "owner": "user",
                "created_at": "2026-12-25T12:00:00+00:00",
                "updated_at": "2026-12-25T12:00:00+00:00",
                "expires_at": "2099-12-25T12:00:00+00:00",
            }
        ],
    }
