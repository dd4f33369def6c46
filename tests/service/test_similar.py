"""What a write may repeat or replace."""

import pytest

from tests.support.harness import OWN_VECTORS, note

OLD = {
    "We use npm": "We switched from npm to pnpm",
    "I take 10 mg of lisinopril": "My doctor doubled my lisinopril to 20 mg",
    "I live in Lyon": "I moved to Porto",
}


@pytest.mark.parametrize("old", OLD)
def test_an_update_is_shown_the_fact_that_it_changes(running, old):
    running.load([{"content": text} for text in OLD], namespace=old)
    stored = running.remember(OLD[old], namespace=old, similar=True)
    assert [each["content"] for each in stored["similar"]] == [old]
    assert running.remember("The invoice is due on Friday", namespace=old, similar=True)["similar"] == []
    assert "similar" not in running.remember(OLD[old], namespace=old)


def test_only_a_few_other_live_memories_are_shown_near_or_far(start):
    running = start(**OWN_VECTORS, window=2)
    running.load([note(f"m{degrees}", degrees=degrees) for degrees in (1, 2, 30, 4, 5, 90)])
    for _ in ("first", "retry"):
        stored = running.remember(**note("new", supersedes="m1"), similar=True)
        assert [(each["id"], each["position"]) for each in stored["similar"]] == [
            ("m2", 5),
            ("m4", 3),
            ("m5", 2),
        ]
    assert running.metrics()("nearfar_recalls_total") == 0
