import pickle

import pytest

from flow_memory.cli import output
from flow_memory.errors import ForDeveloper, LimitExceeded, Note, Option, worded
from flow_memory.manager import display

PARTS = "'Pass x=1. Then' is odd.", "Mend it.", Option("ignore", ["a b"], "to leave it out"), Option("last_row")


@pytest.mark.parametrize("kind", [LimitExceeded, Note])
def test_each_front_end_words_the_remedies_and_leaves_the_problem(kind):
    message, start = pickle.loads(pickle.dumps(kind(*PARTS))), "'Pass x=1. Then' is odd. Mend it."
    assert type(message) is kind
    assert str(message) == f"{start} Pass ignore=['a b'] to leave it out. Pass last_row=."
    assert output.explain(message) == f"{start} Pass --ignore 'a b' to leave it out. Pass --last-row."
    assert worded(message, display.remedy) == f"{start} Set “Ignore” to “a b” to leave it out. Fill in “Last row”."


def test_an_error_keeps_its_parts_when_it_is_placed_or_extended():
    error = LimitExceeded("Too long.", ForDeveloper("Raise it.")).at("a.csv, row 2").followed_by("Nothing was stored.")
    assert type(error) is LimitExceeded and error.args == ("a.csv, row 2: Too long. Raise it. Nothing was stored.",)
    assert error.problem == "a.csv, row 2: Too long." and type(error.remedies[0]) is ForDeveloper
