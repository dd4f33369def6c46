"""Settings that must give the same answer, exact in ids, order and score, and what the metrics say of it."""

from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.harness import OWN_VECTORS, Running, ranked, vectors

NOW = 1_800_000_000
ROWS = 600
WORDS = [f"word{number}" for number in range(60)]
# Few enough that rows share vectors, and so tie.
POOL = vectors(400)

questions = st.fixed_dictionaries(
    {
        "query": st.lists(st.sampled_from([*WORDS, "Ann", "yesterday"]), max_size=4).map(" ".join),
        "vector": st.sampled_from(POOL),
        "limit": st.sampled_from([10, 1, 3, 80]),
        "window": st.sampled_from([40, 1, 7, 300, ROWS]),
        "prior": st.sampled_from(["step", "depth", "age"]),
        "episode_penalty": st.booleans(),
    },
    optional={"filter": st.just({"n": {"$lt": 4}}), "min_score": st.sampled_from([0.01, 0.3])},
)
far_settings = st.fixed_dictionaries(
    {
        "w": st.sampled_from([0, 1]) | st.floats(0, 1),
        "reach": st.just("all") | st.integers(0, ROWS),
        "far_limit": st.just("all") | st.integers(0, 20),
    }
)
each_fusion = pytest.mark.parametrize("fusion", ["absolute", "rrf", "relative"])
examples = settings(max_examples=40)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    dice = Random(1)
    running = Running(
        **OWN_VECTORS, data_dir=tmp_path_factory.mktemp("data"), window=40, full_scan_threshold=0
    )
    running.load(
        [
            {
                "id": f"m{at}",
                "content": " ".join(dice.choices(WORDS, k=dice.randint(1, 6))),
                "vector": dice.choice(POOL),
                "timestamp": NOW - (ROWS - at) * 3600,
                "metadata": {"n": at % 10},
                "conversation": f"c{at // 7}",
                "speaker": dice.choice(["Ann", "Bo"]),
                "pinned": at % 97 == 0,
                "kind": "episode" if at % 190 == 0 else "memory",
            }
            for at in range(ROWS)
        ]
    )
    running.settle()
    running.call("POST", "/memories/delete", {"ids": [f"m{at}" for at in range(5, ROWS, 23)]})
    yield running
    running.stop()


def ask(service, question, **fields):
    return service.recall(**(question | fields), as_of=NOW, explain=True)


@each_fusion
@examples
@given(question=questions, far=far_settings)
def test_every_way_to_silence_far_rows_gives_the_window_only_answer(service, fusion, question, far):
    question = question | far | {"fusion": fusion}
    expected = ask(service, question, reach=question["window"])
    ways = [{"far_limit": 0}, {"reach": 0}, {"reach": question["window"] - 1}]
    for way in ways if question["prior"] == "age" else [*ways, {"w": 0}]:
        answer = ask(service, question, **way)
        assert ranked(answer["results"]) == ranked(expected["results"])
        assert answer["explain"]["lists"] == expected["explain"]["lists"]
        assert (answer["explain"]["lists"]["far"], answer["pushed_out"]) == ([], 0)


@each_fusion
@examples
@given(question=questions, far=far_settings)
def test_no_far_setting_moves_the_near_list_or_the_baseline_of_push_out(service, fusion, question, far):
    question = question | far | {"fusion": fusion}
    answer, window_only = ask(service, question), ask(service, question, reach=0)
    assert ranked(answer["explain"]["window_only"]) == ranked(window_only["results"])
    other = ask(service, question, reach="all", far_limit="all", w=1, prior="step")
    assert answer["explain"]["lists"]["near"] == other["explain"]["lists"]["near"]


@each_fusion
@examples
@given(question=questions)
def test_a_weight_of_one_leaves_every_vote_unweighted(service, fusion, question):
    question = question | {"fusion": fusion, "w": 1}
    expected = ask(service, question, prior="step")["results"]
    assert {result["explain"]["prior"] for result in expected} <= {1}
    for flat in ({"prior": "age"}, {"prior": "depth", "depth_exponent": 0}, {"prior": "step", "reach": ROWS}):
        assert ask(service, question, **flat)["results"] == expected


@each_fusion
@examples
@given(question=questions, far=far_settings)
def test_explaining_changes_nothing_and_no_row_votes_twice(service, fusion, question, far):
    question = question | far | {"fusion": fusion}
    answer = ask(service, question)
    assert ranked(service.recall(**question, as_of=NOW)["results"]) == ranked(answer["results"])
    lists = answer["explain"]["lists"]
    for rows in (lists["near"] + lists["far"], lists["lexical"], answer["results"]):
        assert len({row["id"] for row in rows}) == len(rows)
    scores = [result["score"] for result in answer["results"]]
    assert scores == sorted(scores, reverse=True)


@each_fusion
def test_the_metrics_agree_with_the_responses(service, fusion):
    dice, expected, before = Random(2), Counter(), service.metrics()
    for _ in range(40):
        question = {"query": " ".join(dice.sample(WORDS, 2)), "vector": dice.choice(POOL), "prior": "step"}
        window = dice.choice([40, 40, ROWS])
        answer = ask(
            service, question, fusion=fusion, w=0.94, window=window, far_limit=dice.choice(["all", 2])
        )
        votes = {result["id"]: result["votes"] for result in answer["results"]}
        expected["recalls", None] += 1
        expected["recalls_with_far_rows", None] += window < ROWS
        expected["pushed_out", None] += answer["pushed_out"]
        expected["recalls_with_push_out", None] += answer["pushed_out"] > 0
        for arm, listed in answer["explain"]["lists"].items():
            expected["votes", ("arm", arm)] += len(listed)
            expected["winning_votes", ("arm", arm)] += sum(arm in held for held in votes.values())
        for id_ in answer["explain"]["displacers"]:
            expected["displacers", ("votes", "+".join(votes[id_]) or "none")] += 1
            expected["displacers", None] += 1

    after = service.metrics()
    assert 0 < expected["recalls_with_push_out", None] < 40
    for (name, label), count in expected.items():
        labels = {"fusion": fusion, "w": "0.95"} | dict([label] if label else [])
        assert (
            after(f"nearfar_{name}_total", **labels) - before(f"nearfar_{name}_total", **labels) == count
        ), name
