import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flow_memory import InvalidInput, LimitExceeded
from flow_memory.facts.files.document import FORMATS, IMPORT_FORMATS, format_named
from flow_memory.facts.files.reader import read_document
from flow_memory.settings import Settings

SETTINGS = Settings()
SORTED = [("code_style", "Prefers tabs"), ("food", "Likes tea")]
UNSORTED = [("general", "Prefers tabs"), ("general", "Likes tea")]


def read(text, extension=""):
    document = read_document(SETTINGS, text, name=f"f.{extension}" if extension else "")
    return [(fact.category, fact.content) for fact in document.facts]


@pytest.mark.parametrize("extension", ["md", "txt", ""])
@pytest.mark.parametrize(
    "text",
    [
        "# Dana\n\n## Code Style\n\n* Prefers tabs\n\n## Food\n\n1. Likes tea\n",
        "# Code Style\n+ Prefers tabs\n# 🍕 Food #\n1) Likes tea",
        "# My facts\n# Code Style\n- Prefers tabs\n# Food\n- Likes tea",
        "My facts\n\nCode Style:\n  • Prefers tabs\nFood:\n  • Likes tea",
        "What you know about me so far\n\nCode Style\n- Prefers tabs\n\nFood\n- Likes tea",
        "Dana\n====\n\nCode Style\n----------\n- Prefers tabs\n\n---\n\nFood\n----\n- Likes tea",
        "**Code Style**\n- [x] Prefers tabs\n\n**Food:**\n- [X] Likes tea\n-\n",
        "[Code Style]\nPrefers tabs\n\n[food]\nLikes tea",
        "=== CODE STYLE ===\n-Prefers tabs\n=== FOOD ===\n2.Likes tea",
        "---\ntitle: Dana\ntags:\n- me\n---\n<!-- a\nnote -->\n##Code Style\n-\tPrefers tabs  \n## Food\n- Likes tea",
        "```markdown\n## Code Style\n- Prefers tabs\n## Food\n- Likes tea\n```\n",
        "    Code Style:\n    - Prefers tabs\n    Food:\n    - Likes tea",
    ],
)
def test_headings_as_people_write_them_are_categories(text, extension):
    document = read_document(SETTINGS, text, name=f"f.{extension}")
    assert [(fact.category, fact.content) for fact in document.facts] == SORTED
    assert {fact.owner for fact in document.facts} == {None}
    assert [name for name in document.categories if name != "code_style"] == ["food"]


@pytest.mark.parametrize(
    "text",
    [
        "Prefers tabs\nLikes tea\n",
        "Prefers tabs\n\nLikes tea\n",
        "My facts\n\nPrefers tabs\nLikes tea\n",
        "# Facts about Dana\n- Prefers tabs\n- Likes tea",
        "Here is all that I remember about you:\n- Prefers tabs\n- Likes tea",
    ],
)
def test_a_title_is_neither_a_fact_nor_a_category(text):
    assert read(text) == UNSORTED


@pytest.mark.parametrize(
    ("item", "contents"),
    [
        (r"- Keeps code in C:\new\table and \\server\share", [r"Keeps code in C:\new\table and \\server\share"]),
        ('- "Quoted"', ['"Quoted"']),
        ("- -5 degrees is fine", ["-5 degrees is fine"]),
        ("- Likes long\n  walks\n\n  and naps", ["Likes long\nwalks\n\nand naps"]),
        ("- Likes long\nwalks", ["Likes long\nwalks"]),
        ("- Dislikes:\n  - cilantro\n  - noise\n- Has a cat", ["Dislikes: cilantro", "Dislikes: noise", "Has a cat"]),
        ("- Uses\n  ```\n  - run: make\n  ```", ["Uses\n```\n- run: make\n```"]),
    ],
)
def test_an_item_means_what_it_says(item, contents):
    assert read(f"## Work\n{item}", "md") == [("work", content) for content in contents]


@pytest.mark.parametrize(
    ("extension", "text"),
    [
        ("json", '{"Code Style": ["Prefers tabs"],\n\t"food": [{"text": "Likes tea"}]}'),
        ("json", '[{"content": "Prefers tabs", "category": "Code Style"}, {"Fact": "Likes tea", "category": "food"}]'),
        ("yml", "title: Dana\nCode Style:\n- 'Prefers tabs'\nfood: [Likes tea]"),
        ("yaml", "---\nfacts:\n  code_style:\n    - Prefers tabs\n  food:\n    - Likes tea\n---\n"),
        (
            "yaml",
            "- &a\n  content: Prefers tabs\n  category: code_style\n- <<: *a\n  content: Likes tea\n  category: food",
        ),
    ],
)
def test_data_as_people_write_it(extension, text):
    assert read(text, extension) == SORTED


def test_pasted_yaml_loses_its_quotes():
    assert read('Code Style:\n  - "Prefers tabs"\nfood:\n  - Likes tea') == SORTED


def test_yaml_facts_stay_as_written():
    facts = ["no", "On", "null", "1.10", "007", "12:30", "2026-01-31", "Editor: vim"]
    assert read("no:\n" + "".join(f"- {fact}\n" for fact in facts), "yaml") == [("no", fact) for fact in facts]


def test_a_category_given_twice_keeps_both_lists():
    assert read('{"food": ["a"], "food": ["b"]}') == [("food", "a"), ("food", "b")]


@pytest.mark.parametrize(
    ("extension", "text", "line", "cause"),
    [
        ("json", '[\n"secret"\n"b"]', 3, "not valid JSON"),
        ("json", '[\n"secret",]', 2, "Remove the comma"),
        ("json", '// mine\n["secret"]', 1, "Remove the comment"),
        ("json", '["secret",\n 42]', 2, "must be text"),
        ("json", '["secret",\n " "]', 2, "not empty"),
        ("json", '["secret",\n "\\ud800"]', 2, "surrogate"),
        ("json", '{"facts": [\n{"category": "food"}]}', 2, "no content"),
        ("json", '[{"content": "secret",\n"onwer": "self"}]', 2, "no field of this name"),
        ("json", '[{"content": "secret",\n"content": "b"}]', 2, "twice"),
        ("json", '[{"content": "secret",\n"owner": "bob"}]', 2, "'user', 'self'"),
        ("json", '[{"content": "secret",\n"item_id": "7"}]', 2, "item_id"),
        ("json", '[{"content": "secret",\n"expires_at": "01/02/2027"}]', 2, "expires_at is not a time"),
        ("json", '{"facts": 1,\n"format_version": 2}', 2, "format version 2.*Upgrade"),
        ("json", '\n"secret"', 2, "list is expected"),
        ("json", '[{"memory": "a", "user_id": "b"},\n{"memory": "a", "user_id": "secret"}\n]', 2, "another user_id"),
        ("json", '[{"content": "a"},\n{"id": 2, "contnet": "secret"}]', 2, "no content"),
        ("jsonl", '[\n{"id": 2, "user_id": "secret"}]', 2, "no content"),
        ("jsonl", '{"content": "a"}\n\n{"content": secret}', 3, "not valid JSON"),
        ("jsonl", '{"content": "a"}\n{"content": ["secret"]}', 2, "must be text"),
        ("csv", "content,expires_at\nsecret,01/02/2027", 2, "expires_at is not a time"),
        ("csv", "content,category", 1, "no row"),
        ("json", "[" * 5000, 1, "too deep"),
        ("yaml", "[" * 5000, 1, "nesting"),
        ("yaml", "- " * 50, 1, "too deep"),
        ("yaml", "format_version: 7", 1, "format version 7"),
        ("yaml", "food:\n\t- secret", 2, "not valid YAML"),
        ("yaml", "- a\n- secret\x1b", 2, "U\\+001B"),
        ("yaml", "- a\n- !secret b", 2, "tags"),
        ("yaml", "- a\n---\n- secret", 3, "second YAML document"),
        ("yaml", "food: &a\n- *a", 2, "anchor"),
        ("md", "- a\n" + "> " * 100 + "secret", 2, "too deep"),
        ("txt", '- a\n- escaped: "secret', 2, "JSON string"),
        ("txt", "The agent's identity\n- secret", 2, "name: value"),
        ("txt", "- a\r\n- secret café".encode("cp1252"), 2, "Save it as plain text in UTF-8"),
        ("txt", "- a\n- secret".encode("utf-16")[:-1], 2, "UTF-8"),
        ("txt", b"PK\x03\x04\0\0secret", 1, "UTF-8"),
        ("txt", "- a\n- secret\ud800", 2, "UTF-8"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_bad_file_is_refused_by_line_without_being_quoted(extension, text, line, cause):
    unit = "row" if extension == "csv" else "line"
    with pytest.raises(InvalidInput, match=rf"^f\.{extension}, {unit} {line}: .*{cause}") as refusal:
        read(text, extension)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [tea]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        f"- &long {'x' * 100_000}\n" + "- *long\n" * 105,
    ],
    ids=["nested", "flat"],
)
def test_aliases_cannot_blow_a_file_up(text):
    with pytest.raises(LimitExceeded, match=r"line \d+: With its aliases.*10 MiB"):
        read(text, "yaml")


@pytest.mark.parametrize("limit", [{"max_call_items": 1}, {"max_value_bytes": 3}])
def test_the_stores_limits_are_checked_by_line(limit):
    with pytest.raises(LimitExceeded, match="The text, line 2"):
        read_document(Settings(**limit), "- tea\n- coffee")


def test_what_is_not_a_file_of_facts_is_named():
    with pytest.raises(InvalidInput, match="is empty"):
        read("\ufeff \n")
    with pytest.raises(InvalidInput, match="not JSON, YAML, Markdown, TXT or CSV"):
        read("<p>Likes tea</p>", "html")


def test_an_encoding_that_is_named_is_used():
    data = "- Drinks café".encode("cp1252")
    assert read_document(SETTINGS, data, encoding="cp1252").facts[0].content == "Drinks café"
    for encoding, cause in [("ascii", "line 1: This is not ascii"), ("hex", "names no"), ("latin-99", "names no")]:
        with pytest.raises(InvalidInput, match=cause):
            read_document(SETTINGS, data, encoding=encoding)


def test_a_format_that_is_passed_wins():
    document = read_document(SETTINGS, '["a", "b"] is her list', name="f.json", format="txt")
    assert [fact.content for fact in document.facts] == ['["a", "b"] is her list']


def test_formats_go_by_their_usual_names():
    assert [format_named(name) for name in ("JSON", "yml", ".md", "Text")] == list(FORMATS)
    with pytest.raises(InvalidInput, match="'markdown'"):
        format_named("pdf")


@pytest.mark.parametrize("format", IMPORT_FORMATS.names)
@given(st.lists(st.sampled_from([*'\n\n []{}:,"#*-&', "- ", "a", "Notes", "===", "facts", "<!--", "```"])).map("".join))
def test_any_text_is_read_or_refused(format, text):
    with contextlib.suppress(InvalidInput):
        document = read_document(SETTINGS, text, format=format)
        assert all(fact.content and fact.category in document.categories for fact in document.facts)
