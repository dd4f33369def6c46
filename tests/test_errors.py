import pickle

import pytest

from nearfar.api.requests import NewMemories
from nearfar.domain.faults import validate
from nearfar.errors import ConfigurationError, InvalidInputError, NearfarError, UnavailableError


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (("limit", "is 0", "raise it"), "limit: is 0; raise it"),
        ((None, "it is busy", "try again"), "it is busy; try again"),
        (("id", "is odd", None), "id: is odd"),
    ],
)
def test_the_message_is_made_of_the_parts(parts, message):
    error = NearfarError(*parts)
    assert (error.field, error.cause, error.fix) == parts
    assert str(error) == message


def test_an_error_crosses_processes_whole():
    error = UnavailableError("id", "is busy", "wait", retry_after=7).at("line 2").at("a.csv")
    error.others = [InvalidInputError("kind", "is odd", None)]
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.retry_after) == (UnavailableError, 7)
    assert (
        str(copy) == str(copy.recast(ConfigurationError)) == "a.csv: line 2: id: is busy; wait; kind: is odd"
    )


def test_validation_gives_each_fault_its_parts():
    with pytest.raises(InvalidInputError) as refusal:
        validate(NewMemories, {"memories": [{"content": "a"}, {"content": " ", "speakr": "b"}]}, strict=True)
    faults = [refusal.value, *refusal.value.others]
    assert [(each.index, each.field, each.cause, each.fix) for each in faults] == [
        (1, "content", "is blank", "send some text"),
        (1, "speakr", "is not a known field", "did you mean speaker?"),
    ]
