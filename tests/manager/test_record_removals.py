"""Removing the matches of a list, and dropping a collection."""

import pytest

from flow_memory.collections.removal import Removal
from tests.manager.serving import words

PEOPLE = "/collections/people"
OVER_40 = f"{PEOPLE}/remove?field=age&test=gt&value=40"


@pytest.fixture
def people(people):
    people.put([{"name": "bo", "age": 50}, {"name": "cy", "age": 60, "note": "cold"}])
    return people


def names(people):
    return [record["name"] for record in people.find()]


def test_the_matches_are_counted_and_then_removed(people, operator):
    asked = operator.get(operator.link(operator.get(OVER_40.replace("/remove", "")), "Remove the matches"))
    assert "Remove 2 records from people? age is more than “40” name: bo, cy The other records stay." in words(asked)
    people.update("ana", {"note": "no match, so no reason to ask again"})
    assert "Removed 2 records from people." in operator.answer(asked).text
    assert "No record matches now" in operator.answer(asked).text
    assert names(people) == ["ana"]


def test_removing_every_record_says_so_and_keeps_the_collection(people, operator):
    asked = operator.get(f"{PEOPLE}/remove?field=&test=gt&value=40")
    assert "That is all of them." in asked.text
    operator.answer(asked)
    assert people.count() == 0


def test_a_bad_filter_or_an_answer_to_another_question_removes_nothing(people, operator):
    seen = operator.hidden(operator.get(OVER_40), "seen")
    for address, status in [
        (f"{PEOPLE}/remove", 409),
        (f"{PEOPLE}/remove?q=cold", 409),
        (f"{PEOPLE}/remove?field=nope", 400),
        (f"{PEOPLE}/drop", 409),
    ]:
        assert operator.post(address, data={"seen": seen, "regardless": "on"}).status_code == status
    assert operator.post(OVER_40).status_code == operator.post(f"{PEOPLE}/drop").status_code == 409
    assert people.count() == 3


def test_other_matches_are_never_removed_unasked_and_edited_ones_only_regardless(people, operator):
    asked = operator.get(OVER_40)
    people.put([{"name": "bo", "age": 1}, {"name": "di", "age": 70}])
    asked = operator.answer(asked, regardless="on")
    assert (asked.status_code, "name: cy, di" in asked.text) == (409, True)
    people.update("di", {"note": "new"})
    assert (operator.answer(asked).status_code, people.count()) == (409, 4)
    operator.answer(asked, regardless="on")
    assert names(people) == ["ana", "bo"]


def test_matches_that_others_link_to_all_stay(people, operator):
    people.update("ana", {"boss": "cy"})
    refused = operator.edit(OVER_40)
    assert (refused.status_code, "people, by boss" in refused.text, people.count()) == (409, True, 3)


def test_a_drop_is_asked_again_after_a_write(memory, people, operator):
    asked = operator.get(operator.link(operator.get(PEOPLE), "Drop collection"))
    assert "Drop people, with its 3 records?" in asked.text
    people.update("ana", {"note": "new"})
    again = operator.answer(asked)
    assert (again.status_code, memory.collections()) == (409, ["people"])
    people.put({"name": "di"})
    assert "Dropped people, with its 4 records." in operator.answer(again, regardless="on").text
    assert memory.collections() == []


def test_a_new_collection_of_the_same_name_is_not_dropped_unasked(people, operator):
    asked = operator.get(f"{PEOPLE}/drop")
    people.drop()
    people.create({"name": str})
    assert operator.answer(asked, regardless="on").status_code == 409
    assert people.count() == 0


def test_a_collection_that_another_links_to_stays(memory, people, operator):
    asked = operator.get(f"{PEOPLE}/drop")
    memory.collection("pets").create({"keeper": str}, links={"keeper": "people"})
    refused = operator.answer(asked)
    assert (refused.status_code, "pets, by keeper" in refused.text, people.count()) == (409, True, 3)


@pytest.mark.slow
def test_a_snapshot_covers_every_page_of_rows(people):
    people.put([{"name": f"p{number:03}"} for number in range(300)])
    removal = Removal(people)
    seen = removal.snapshot(None).seen
    people.update("p299", {"age": 1})
    assert removal.remove_matches(None, seen, regardless=False) is None
    assert removal.remove_matches(None, removal.snapshot(None).seen, regardless=False) == 303
