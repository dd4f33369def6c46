import pytest

from nearfar.text.speakers import Names
from nearfar.text.wording import read_wording, voice_asked_for


@pytest.mark.parametrize(
    "query",
    [
        "Will I need a visa?",
        "may I ask",
        "a trip in May",
        "pay the bill",
        "Mark the task as done",
        "user table",
    ],
)
def test_a_common_word_is_not_taken_for_a_speaker(query):
    speakers = dict(enumerate(["Will", "May", "Bill", "Mark", "user"], 1))
    assert Names(speakers).mentions(query, speakers) == []


def test_wording_is_read_only_where_it_is_plain():
    assert not read_wording("Was ist meine Lieblingsfarbe?").asks_what_happened
    assert not read_wording("what did we eat when it rained").asks_when
    assert voice_asked_for("what did I decide in our last chat") is None
    assert voice_asked_for("can you find my keys") == "asker"
