import pytest
from hypothesis import given
from hypothesis import strategies as st

from flow_memory.search.index import Index, rank


def index_of(*contents):
    index = Index()
    for content in contents:
        index.put(content, content)
    return index


def found(query, *contents):
    return list(rank([index_of(*contents)], query, None))


@pytest.mark.parametrize(
    ("query", "wanted", "other"),
    [
        ("running", "Runs on Sundays", "Swims on Mondays"),
        ("What did she buy?", "Bought a kayak", "What she did is unknown"),
        ("Anna", "Anna’s dog is old", "Tom's dog is old"),
        ("Don", "Works with Don", "I don't swim"),
        ("Who runs IT?", "Head of IT", "Who knows"),
        ("restaurnt", "Owns a restaurant", "Needs rest"),
        ("C++", "Writes C++ daily", "Writes C and C# daily"),
        ("c#", "Writes C#.", "Writes C and C++"),
        ("C++", "Uses C++20", "Uses C99"),
        ("C++", "用C++写代码", "用C写代码"),
        ("1234567", "Ticket 1234567", "Ticket 1234568"),
        ("snake case", "Prefers snake_case", "Prefers tabs"),
        ("cafe", "Likes the CAFÉ", "Likes tea"),
        ("café", "Likes the cafe\u0301", "Likes tea"),
        ("école", "Va à l'école", "Va à l'hôpital"),
        ("lodz", "Mieszka w Łodzi", "Mieszka w Krakowie"),
        ("istanbul", "İSTANBUL'da yaşıyor", "Ankara'da yaşıyor"),
        ("STRASSE", "Wohnt in der Straße", "Wohnt am Platz"),
        ("python", "Ｐｙｔｈｏｎが好き", "Rustが好き"),
        ("Москва", "Живёт в Москве", "Живёт в Казани"),
        ("ΚΑΦΕΣ", "Ο καφές", "Το τσάι"),
        ("北京", "他住在北京市", "他住在上海市"),
        ("猫叫什么", "养了一只猫", "养了一只狗"),
        ("コーヒー", "毎朝コーヒーを飲む", "毎晩ビールを飲む"),
        ("서울", "서울에 삽니다", "부산에 삽니다"),
        ("집은", "집에 있어요", "책은 있어요"),
        ("กาแฟ", "ชอบดื่มกาแฟทุกเช้า", "ชอบกินข้าวแกง"),
        ("งู", "กลัวงูมาก", "กลัวผีมาก"),
        ("قهوة", "يحب القَهْوَة", "يحب الشاي"),
        ("احمد", "اسمه أحمد", "اسمه خالد"),
        ("שלום", "שָׁלוֹם לך", "תודה לך"),
        ("दिल", "उसका दिल बड़ा है", "उसे दाल पसंद है"),
        ("🍕", "Loves 🍕", "Loves 🍣"),
    ],
)
def test_a_query_finds_its_fact_and_no_other(query, wanted, other):
    assert found(query, other, wanted) == [wanted]


def test_a_query_of_stop_words_matches_them():
    assert found("The Who", "Likes the sea", "Likes The Who", "Likes tea") == ["Likes The Who", "Likes the sea"]


@pytest.mark.parametrize("query", ["", "?!", "the zebra", "\ud800", "\0"])
def test_nothing_is_found_without_a_match(query):
    assert found(query, "Likes the sea", "...") == found(query, "...") == found(query) == []


def test_a_rare_word_outweighs_a_common_one():
    assert found("likes jazz", "Likes tea", "Likes rain", "Plays loud jazz", "Likes dogs")[0] == "Plays loud jazz"


def test_the_exact_spelling_comes_first():
    assert found("Austria", "Saw Australia", "Went to see Austria") == ["Went to see Austria", "Saw Australia"]


@pytest.mark.parametrize(
    ("query", "whole", "begun"),
    [
        ("Anna", "Once went on a long walk through the hills with Anna and her two dogs", "Knows Annabelle"),
        ("penic", "Wrote penic on the form", "Is allergic to penicillin"),
        ("Kran", "Fährt einen Kran", "Zahlt Krankenversicherung"),
    ],
)
def test_the_start_of_a_word_finds_it_below_whole_words(query, whole, begun):
    assert found(query, begun, "Knows Susanna", whole) == [whole, begun]


@pytest.mark.parametrize(
    ("query", "fact"), [("the", "Likes theatre"), ("pe", "Takes penicillin"), ("123", "Room 12345")]
)
def test_stop_words_two_letters_and_numbers_begin_nothing(query, fact):
    assert found(query, fact) == []


def test_the_shorter_of_two_matches_comes_first():
    assert found("tea", "Buys tea, jam and bread", "Likes tea") == ["Likes tea", "Buys tea, jam and bread"]


def test_rarity_is_counted_over_all_indexes():
    indexes = [index_of("green tea", "red wine"), index_of("mint tea", "iced tea")]
    assert next(rank(indexes, "tea wine", None)) == "red wine"


TEXTS = st.lists(st.sampled_from(["tea", "plan", "plant", "planet", "the", "北京", "C++"]), max_size=5).map(" ".join)


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.none() | TEXTS), max_size=30), TEXTS)
def test_an_edited_index_ranks_as_a_fresh_one(edits, query):
    edited, fresh = Index(), Index()
    for item_id, content in edits:
        edited.remove(item_id) if content is None else edited.put(item_id, content)
    for item_id, content in reversed(dict(edits).items()):
        if content is not None:
            fresh.put(item_id, content)
    assert list(rank([edited], query, None)) == list(rank([fresh], query, None))


@given(st.text())
def test_any_text_is_found_by_itself_and_leaves_no_trace(text):
    index = Index()
    index.put("a", f"{text} tea")
    assert list(rank([index], f"{text} tea", None)) == ["a"]
    index.remove("a")
    assert vars(index.keywords) == vars(Index().keywords)
