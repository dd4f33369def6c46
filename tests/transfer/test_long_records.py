"""One record with more messages than should be held at once."""

import io
import json
import tracemalloc
from pathlib import PurePosixPath

import pytest

from nearfar.errors import InvalidInputError, TooLargeError
from nearfar.transfer.options import ImportOptions, Notes
from nearfar.transfer.reading import json_records
from nearfar.transfer.reading.entries import Entries
from nearfar.transfer.reading.text import Text
from tests.support.formats import NOON, entries, memories


def chat(count):
    messages = [{"id": n, "type": "message", "from": "Host", "text": f"Cup {n}"} for n in range(count)]
    # Its id comes last, as when the keys are sorted.
    return {"messages": messages, "id": 1234567}


SHAPES = {
    "Telegram": chat,
    "account": lambda count: {"chats": {"list": [chat(count), chat(1) | {"id": 8}]}},
    "mem0": lambda count: {"results": [{"memory": f"Cup {n}", "user_id": "a"} for n in range(count)]},
    "messages": lambda count: [{"messages": [{"role": "user", "content": f"Cup {n}"} for n in range(count)]}],
    "Slack": lambda count: {
        "messages": [{"type": "message", "text": "Cup", "ts": NOON + n} for n in range(count)]
    },
    "ShareGPT": lambda count: {"conversations": [{"from": "gpt", "value": f"Cup {n}"} for n in range(count)]},
    "Gemini": lambda count: {"contents": [{"parts": [{"text": f"Cup {n}"}]} for n in range(count)]},
}


@pytest.fixture
def shrink(monkeypatch):
    def apply(piece=64):
        for name, value in {"_PIECE": piece, "_LONG": 200, "MAX_RECORD": 1000}.items():
            monkeypatch.setattr(json_records, name, value)

    return apply


@pytest.mark.parametrize("shape", SHAPES)
def test_a_record_over_the_limit_reads_as_it_would_whole(shrink, shape):
    body = json.dumps(SHAPES[shape](60), indent=1)
    whole = memories(body)
    assert len(whole) >= 60
    for piece in range(1, 100, 7):
        shrink(piece)
        assert memories(body) == whole


def test_a_number_cut_between_two_pieces_is_read_whole(shrink):
    shrink()
    for spaces in range(70):
        body = json.dumps(chat(9)).replace('"id": 1234567', f'"id": {" " * (200 + spaces)}1234567')
        assert memories(body)[0].conversation == "1234567"


@pytest.mark.parametrize("shape", ["account", "mem0"])
def test_memory_does_not_grow_with_the_record(shrink, tmp_path, shape):
    def peak(count):
        text = Text(io.BytesIO(json.dumps(SHAPES[shape](count)).encode()), None)
        reader = Entries(Notes(), options=ImportOptions(), scratch=tmp_path)
        tracemalloc.start()
        try:
            assert sum(1 for _ in reader.read(text, PurePosixPath("file.json"))) >= count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    shrink()
    assert peak(5000) < 2 * peak(500)


def test_a_fault_deep_in_the_record_has_its_own_line(shrink):
    shrink()
    body = json.dumps(chat(60), indent=1)
    line = body[: body.index('"Cup 50"')].count("\n") + 1
    with pytest.raises(InvalidInputError, match=f"on line {line}"):
        entries(body.replace('"Cup 50"', "Cup 50"))
    with pytest.raises(InvalidInputError, match="cut short"):
        entries(body[:-1])


def test_the_rest_of_a_record_still_has_its_limit(shrink):
    shrink()
    with pytest.raises(TooLargeError, match="1,000 characters"):
        entries([chat(60) | {f"note {n}": "x" * 100 for n in range(20)}])
