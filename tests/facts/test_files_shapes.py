"""Files as people and other programs write them. Each part is in a fact, or is listed as passed over."""

import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from flow_memory import InvalidInput, LimitExceeded
from flow_memory.facts.files.reader import read_document
from flow_memory.settings import Settings

SETTINGS = Settings()


def read(text, name=""):
    return read_document(SETTINGS, text, name=name)


def listed(text, name=""):
    return [f"{fact.category}/{fact.content}".removeprefix("general/") for fact in read(text, name).facts]


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("Has a cat.\n\nWill visit these towns:\n- Ys\n\nRuns.", ["Has a cat.", "Will visit these towns: Ys", "Runs."]),
        ("# AGENTS.md\nNever force.\nTest first.\n## Style\n- Tabs", ["Never force.", "Test first.", "style/Tabs"]),
        ("Works at a small\nbakery.\nCycles", ["Works at a small\nbakery.", "Cycles"]),
        ("likes tea\nhas a cat", ["likes tea", "has a cat"]),
        ("- Runs\nHas a cat\n- Swims", ["Runs", "Has a cat", "Swims"]),
        ("Has a cat.\n§\nRuns\n---\nSwims\n---\nSings", ["Has a cat.", "Runs", "Swims", "Sings"]),
        ("## Build\nRun:\n```sh\n# all\n-v\n```", ["build/Run:\n```sh\n# all\n-v\n```"]),
        ("> Is shy.\n> - Reads", ["Is shy.", "Reads"]),
        ("| Who | Age |\n|--|--|\n| Bo | 4 |\n| a|b | 5 |\nRuns", ["Who: Bo; Age: 4", "Who | Age: a|b | 5", "Runs"]),
        ("## Ana\n### Eats\n- Figs\n## Bo\n### Eats\n- Figs", ["eats/Ana: Eats: Figs", "eats/Bo: Eats: Figs"]),
        ("## Ana\n- Figs\n- Kale\n## Bo\n- Figs", ["ana/Ana: Figs", "ana/Kale", "bo/Bo: Figs"]),
        ("## Never\n- Push to main", ["never/Never: Push to main"]),
        ("## Food\n1. Avoids\n  - Figs\n2. Cooks", ["food/Avoids: Figs", "food/Cooks"]),
        ("Ana:\n  Eats:\n    - Figs\n  Runs\nBo\n  Swims", ["Ana: Eats: Figs", "Ana: Runs", "Bo: Swims"]),
        ("Has these at home:\nPets\n  Rex", ["Has these at home: Pets: Rex"]),
        ("Dislikes:\n    • Figs\n\nHas a cat", ["dislikes/Dislikes: Figs", "Has a cat"]),
        ("## Pills\n\n**Stopped**\n\nIron\n\nZinc", ["pills/Stopped: Iron", "pills/Stopped: Zinc"]),
        ("**Food**\n- Figs\n\nHas a cat", ["food/Figs", "Has a cat"]),
        ("Runs\n**Is allergic to nuts**\nSwims", ["Runs", "**Is allergic to nuts**", "Swims"]),
        ('-"Dune" fan\n- Runs', ['-"Dune" fan', "Runs"]),
        ("## Семья\n- Есть брат", ["Семья: Есть брат"]),
        ("- [x] Has a visa\n- [ ] Has a ticket", ["Has a visa", "[ ] Has a ticket"]),
        ("## Write the tests first\n## Style\n- Tabs", ["Write the tests first", "style/Tabs"]),
        ('{"name": "Ana", "home": {"floor": 3}}', ["name: Ana", "home: floor: 3"]),
        ('{"eats": ["Figs"], "grows": ["Figs"]}', ["eats/eats: Figs", "grows/grows: Figs"]),
        ('[{"pet": "Rex", "kind": "dog"}]', ["pet: Rex; kind: dog"]),
        ("Category;Fact\nfood;Likes tea, hot\n", ["food/Likes tea, hot"]),
    ],
)
def test_each_fact_keeps_what_it_belongs_to(text, facts):
    assert listed(text) == facts


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("content,category\nLikes tea,Hot Drinks\nRuns,", ["hot_drinks/Likes tea", "Runs"]),
        ("who,age\nAna,41", ["who: Ana; age: 41"]),
        ("Likes tea\nRuns", ["Likes tea", "Runs"]),
        ("content,category\nRuns,sport\n\nLives in Porto,\nTotal,", ["sport/Runs", "Lives in Porto", "Total"]),
        ("content,category\n(Vegetarian),\nRuns,sport", ["(Vegetarian)", "sport/Runs"]),
        ("who,kind\nRex,dog\nMemo,text", ["who: Rex; kind: dog", "who: Memo; kind: text"]),
        ("who,pet,pet\nAna,Rex,Tom\nwho,pet,pet", ["who: Ana; pet: Rex; pet_2: Tom"]),
    ],
)
def test_a_row_of_a_table_is_a_fact(text, facts):
    assert listed(text, "facts.csv") == facts


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("1990. Born in Lyon\n2015. Moved to Porto", ["1990. Born in Lyon", "2015. Moved to Porto"]),
        ("- 1990) Born\n- 1991) Walked", ["1990) Born", "1991) Walked"]),
        ("1. Runs\n2. Swims\n1990. Born\n  - In Lyon", ["Runs", "Swims", "1990. Born: In Lyon"]),
        ("(415) 555-0100 is her number\n18.Left home", ["(415) 555-0100 is her number", "18. Left home"]),
        ("1. Runs\n1. Swims\n3. Sings\n\n(4) Reads", ["Runs", "Swims", "Sings", "Reads"]),
    ],
)
def test_a_number_stays_unless_it_only_counts_the_items(text, facts):
    assert listed(text, "facts.txt") == facts


def test_a_comment_that_cuts_a_yaml_fact_short_is_listed():
    document = read("# mine\n- Café at Apt #5\n- #1 fan\n- 'Likes #ff0000' # red\n- Likes C#", "facts.yaml")
    advice = "If it is part of the fact, put the fact in quotes."
    assert [fact.content for fact in document.facts] == ["Café at Apt", "Likes #ff0000", "Likes C#"]
    assert document.passed_over == [
        f'Line 2: A comment was passed over: "#5". {advice}',
        f'Line 3: A comment was passed over: "#1 fan". {advice}',
    ]


def test_a_header_with_no_known_name_is_listed():
    (sentence,) = read("Likes tea,food\nLives in Porto,home\nHas a dog,pets", "facts.csv").passed_over
    assert sentence.startswith('Row 1 was taken as the header: "Likes tea, food".')
    assert read("content,category\nLikes tea,food", "facts.csv").passed_over == []


def test_a_row_like_a_footnote_is_listed_unless_the_facts_have_their_own_column():
    assert read("who,age\nAna,41\nNote: a guess.,", "facts.csv").passed_over[0].startswith("Row 3 is emptier")
    assert read("content,category\nRuns,sport\n\nLives in Porto,", "facts.csv").passed_over == []


def test_a_bad_row_is_refused_with_no_advice_that_cannot_be_followed():
    with pytest.raises(InvalidInput, match=r"facts\.csv, row 3: .* holds the delimiter\.$"):
        read("category,content\nfood,Tea\nfood,Figs, dried\nfood,Kale", "facts.csv")


def test_what_is_in_no_fact_is_listed_by_line():
    document = read("---\ntags: [me]\n---\n# Notes\n<!-- old -->\n<rules>\n## Pets\n## Food\n- Likes tea")
    assert document.passed_over == [
        'Line 1: The front matter was passed over: "tags: [me]"',
        'Line 4: The title was passed over: "Notes"',
        'Line 5: A comment was passed over: "<!-- old -->"',
        'Line 6: A tag was passed over: "<rules>"',
        'Line 7: A heading with no facts was passed over: "Pets"',
    ]


def test_an_assistants_reply_gives_its_facts_with_their_dates():
    document = read("Sure.\n```\n## Food\n[2025-03-04] - Likes tea.\n[unknown] - Cooks.\n```\n\nThat is all.")
    dated = [(fact.content, fact.created_at) for fact in document.facts]
    assert dated == [("Likes tea.", datetime(2025, 3, 4, tzinfo=UTC)), ("Cooks.", None)]
    assert [sentence[:6] + sentence[-6:] for sentence in document.passed_over] == ['Line 1Sure."', 'Line 8 all."']


def test_the_export_of_mem0():
    document = read(
        '{"results": [{"id": "7", "memory": "Is vegan", "categories": ["food", "health"], "metadata": null,'
        '"created_at": "2025-03-04T01:00:00+01:00"}],'
        '"relations": [{"source": "ana", "relationship": "lives_in", "target": "faro"}]}'
    )
    assert [(fact.category, fact.content, fact.created_at) for fact in document.facts] == [
        ("food", "Is vegan", datetime(2025, 3, 4, tzinfo=UTC)),
        ("general", "ana lives in faro", None),
    ]
    assert [sentence.split('"')[1] for sentence in document.passed_over] == ["categories: health", "id"]


@pytest.mark.parametrize("name", ["memory.json", "memory.jsonl", ""])
def test_the_file_of_the_mcp_memory_server(name):
    text = (
        '{"type":"entity","name":"Ana","entityType":"person","observations":["Runs"]}\n'
        '{"type":"entity","name":"Rex","entityType":"dog","observations":[]}\n'
        '{"type":"relation","from":"Ana","to":"Rex","relationType":"looks_after"}'
    )
    assert listed(text, name) == ["Ana (person): Runs", "Rex (dog)", "Ana looks after Rex"]


def test_an_observation_can_be_an_object_with_fields_of_its_own():
    observations = [
        {"text": "Runs", "seen": 2},
        {"text": ""},
        {"content": "Is away", "expires_at": "2999-01-01"},
        "Sings",
        {"age": 4},
    ]
    document = read(json.dumps({"name": "Ana", "category": "kin", "owner": "self", "observations": observations}))
    assert [(fact.content, bool(fact.expires_at)) for fact in document.facts] == [
        ("Ana: Runs", False),
        ("Ana: Is away", True),
        ("Ana: Sings", False),
        ("Ana: age: 4", False),
    ]
    assert {(fact.category, fact.owner) for fact in document.facts} == {("kin", "self")}
    assert document.passed_over == ['The field "seen" was passed over.']


@pytest.mark.parametrize("space", ["\xa0", "\u202f", "\u2003", "\u3000", "\u200b ", "\xa0 "], ids=ascii)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("", "-_Runs\n- Swims\n- Sings"),
        ("", "1._Runs\n2. Swims\n3. Sings"),
        ("", "#_Sport\n\n*_Runs\n•_Swims\n-_[x]_Sings"),
        ("", "- Dislikes\n__-_Olives\n- Runs"),
        ("", "Sure.\n```\n-_Runs\n```"),
        ("f.yaml", "sport:\n  -_Runs\n  - Swims"),
        ("f.yaml", "sport:\n__- Runs\n__- Swims"),
    ],
)
def test_any_space_around_a_bullet_is_a_space(name, text, space):
    assert listed(text.replace("_", space), name) == listed(text.replace("_", " "), name)


def test_a_no_break_space_inside_a_fact_stays():
    assert listed("-\xa0Runs 5\xa0km\n- Swims\n- Sings") == ["Runs 5\xa0km", "Swims", "Sings"]


SUMMARY = (
    "**Work context**\n\nRuns a bakery. Opens at six.\n\nEmploys two people.\n\n**Brief history**\n\n"
    "*Recent months*\n\nMoved to Porto.\n\n*Earlier context*\n\nLived in Lyon.\n\n---\n\n"
    "**Other instructions**\n\n- Be brief"
)
SUMMARY_FACTS = [
    "work_context/Runs a bakery. Opens at six.",
    "work_context/Employs two people.",
    "brief_history/Recent months: Moved to Porto.",
    "brief_history/Earlier context: Lived in Lyon.",
    "other_instructions/Be brief",
]


def test_a_bold_line_heads_every_paragraph_up_to_the_next():
    assert listed(SUMMARY) == listed(f" {SUMMARY} ") == SUMMARY_FACTS


@pytest.mark.parametrize("wrap", [lambda account: [account], lambda account: account], ids=["list", "object"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=ascii)
def test_the_memories_of_claude(wrap, line_end):
    projects = {
        "0199aaaa-1111-7222-8333-444455556666": "**Current state**\n\nIs late.\n\n<!-- old -->",
        "0199bbbb-1111-7222-8333-444455556666": " ",
        "0199cccc-1111-7222-8333-444455556666": None,
    }
    summary = SUMMARY.replace("\n", line_end)
    text = json.dumps(wrap({"conversations_memory": summary, "project_memories": projects, "account_uuid": "a7"}))
    assert listed(text, "memories.json") == [*SUMMARY_FACTS, "project_0199aaaa/Current state: Is late."]
    assert read(text).passed_over == [
        'The field "account_uuid" was passed over.',
        'Line 5 of project_memories.0199aaaa: A comment was passed over: "<!-- old -->"',
    ]


def test_the_memories_of_two_accounts_are_refused():
    with pytest.raises(InvalidInput, match="another account_uuid"):
        read(json.dumps([{"conversations_memory": "Runs", "account_uuid": account} for account in "ab"]))


def test_a_long_parent_cannot_blow_a_file_up():
    with pytest.raises(LimitExceeded, match="headings added"):
        read(f"- {'x' * 100_000}\n" + "  - a\n" * 1000)


LINES = [
    *(
        "@",
        "@.",
        "@:",
        "# @",
        "## @",
        "### @",
        "##@",
        "[@]",
        "**@**",
        "*@*",
        "- @",
        "- @:",
        "  - @",
        "    @",
        "\t- @",
        "1. @",
    ),
    *(
        "• @",
        "> @",
        "> - @",
        "- # @",
        "- - @",
        "| @ | @ |",
        "|--|--|",
        "@ | @ | @",
        "```",
        "``` @",
        "~~~",
        "---",
        "===",
    ),
    *("", "", "-", "<!-- @", "@ -->", "<!-- @ --> @", "<@>", "[@]: @", "@: @", "# Facts about the user"),
]


@seed(1)
@pytest.mark.slow
@settings(max_examples=500)
@given(st.lists(st.sampled_from(LINES), min_size=1, max_size=10))
def test_no_word_of_a_text_is_lost_in_silence(lines):
    words = (f"w{number}x" for number in range(100))
    text = re.sub("@", lambda _: next(words), "\n".join(lines))
    if text.strip("`\n"):
        document = read_document(SETTINGS, text, format="markdown")
        kept = [*(f"{fact.category} {fact.content}" for fact in document.facts), *document.passed_over]
        empty = document.categories if "Facts about" in text else []
        assert set(re.findall(r"w\d+x", text)) == set(re.findall(r"w\d+x", " ".join([*kept, *empty])))
