"""Fusions, priors and the episode penalty against scores worked by hand."""

from math import exp, log, prod

import pytest

from tests.support.harness import OWN_VECTORS, axis, ids, note, ranked

NOW = 1_800_000_000
HOUR, DAY = 3600, 86_400
BASE = {"window": 2, "w": 0.5, "prior": "step", "fusion": "rrf"}
# Oldest first. Against axis(1) their cosines are 1, 0.6, 0.8 and 0.28.
SCENE = [
    {"id": "far1", "content": "zebra zebra harbor", "vector": axis(2), "timestamp": NOW - 60 * DAY},
    {"id": "far2", "content": "maple", "vector": axis(3, 4), "timestamp": NOW - 30 * DAY},
    {"id": "near1", "content": "violin comet", "vector": axis(4, 3), "timestamp": NOW - 10 * HOUR},
    {"id": "near2", "content": "zebra quartz", "vector": axis(7, 24), "timestamp": NOW},
]


@pytest.fixture
def service(start_embedded):
    return start_embedded(**OWN_VECTORS, **BASE)


@pytest.fixture
def ask(service):
    service.load(SCENE)
    return lambda query="zebra", **fields: service.recall(query, vector=axis(1), explain=True, **fields)


def assert_scores(rows, tolerance=1e-12, **expected):
    assert [row["id"] for row in rows] == list(expected)
    assert dict(ranked(rows)) == pytest.approx(expected, abs=tolerance)


def explained(answer, part):
    return {result["id"]: result["explain"][part] for result in answer["results"]}


def test_the_vector_arms_list_raw_cosines_whatever_a_vectors_length(ask):
    lists = ask()["explain"]["lists"]
    assert_scores(lists["near"], 1e-3, near1=0.8, near2=0.28)
    assert_scores(lists["far"], 1e-3, far1=1, far2=0.6)


@pytest.mark.parametrize("fusion", ["rrf", "relative", "absolute"])
def test_the_lexical_arm_lists_bm25(ask, fusion):
    # Four rows of two terms on average; two hold "zebra" and one "quartz".
    zebra, quartz = log(1 + 2.5 / 2.5), log(1 + 3.5 / 1.5)
    twice_in_three = 2 * 1.9 / (2 + 0.9 * (0.6 + 0.4 * 3 / 2))
    listed = ask("the zebras of a quartz zebra", fusion=fusion)["explain"]["lists"]["lexical"]
    assert_scores(listed, 1e-6, near2=zebra + quartz, far1=zebra * twice_in_three)


def test_bm25_counts_only_live_rows_and_ignores_the_filter(service, ask):
    service.call("DELETE", "/memories/far1")
    listed = ask(since=NOW)["explain"]["lists"]["lexical"]
    assert_scores(listed, 1e-6, near2=log(1 + 2.5 / 1.5) * 1.9 / (1 + 0.9 * (0.6 + 0.4 * 2 / (5 / 3))))


def test_rrf_prices_the_far_vote_and_not_the_lexical_one(ask):
    answer = ask()
    assert_scores(
        answer["results"], near2=1 / 62 + 1 / 62, far1=0.5 / 61 + 1 / 61, near1=1 / 61, far2=0.5 / 62
    )
    votes = [result["votes"] for result in answer["results"]]
    assert votes == [["near", "lexical"], ["far", "lexical"], ["near"], ["far"]]
    assert [result["position"] for result in answer["results"]] == [0, 3, 1, 2]


def test_relative_scales_each_list_and_always_halves_the_sum(ask):
    # A row that merely scores 0 is returned.
    assert_scores(ask(fusion="relative")["results"], far1=(0.5 + 1) / 2, near1=1 / 2, near2=0, far2=0)


def test_relative_scales_between_the_ends_of_a_list(ask):
    results = ask("unheard", fusion="relative", window=4)["results"]
    assert_scores(results, 1e-3, far1=0.5, near1=0.52 / 0.72 / 2, far2=0.32 / 0.72 / 2, near2=0)


def test_relative_scales_after_the_cut_and_a_lone_row_to_one(ask):
    answer = ask("quartz", fusion="relative", far_limit=1)
    assert_scores(answer["results"], near1=0.5, near2=0.5, far1=0.25)


def test_fused_ties_keep_the_order_near_far_lexical(service):
    service.load([note("lexical", "zebra", 80), note("far"), note("near")])
    answer = service.recall("zebra", vector=axis(1), window=1, reach=2, w=1)
    assert_scores(answer["results"], near=1 / 61, far=1 / 61, lexical=1 / 61)


@pytest.mark.parametrize("fusion", ["rrf", "relative", "absolute"])
def test_ties_go_to_the_newer_row_even_at_the_cut_and_after_a_restart(start, fusion):
    service = start(**OWN_VECTORS, **BASE, full_scan_threshold=0)
    service.load([note(f"m{at}", "zebra", timestamp=NOW) for at in range(1200)])
    service.settle()
    asked = {"vector": axis(1), "window": 200, "fusion": fusion, "limit": 3, "explain": True}
    first = service.recall("zebra", **asked)
    assert ids(first) == ["m1199", "m1198", "m1197"]
    assert [row["id"] for row in first["explain"]["lists"]["far"][:3]] == ["m999", "m998", "m997"]
    service.restart()
    again = service.recall("zebra", **asked)
    assert (again["results"], again["explain"]) == (first["results"], first["explain"])


@pytest.mark.parametrize("fusion", ["rrf", "absolute"])
@pytest.mark.parametrize(
    ("settings", "priors"),
    [
        ({"prior": "step", "w": 0.3}, [0.3, 0.3, 1, 1]),
        ({"prior": "depth", "w": 0.8, "depth_exponent": 2}, [0.8 * 4 / 9, 0.8, 1, 1]),
        ({"prior": "age", "w": 0.2, "half_life_days": 30}, [0.4, 0.6, 0.2 + 0.8 * 2 ** (-1 / 72), 1]),
        ({"prior": "age", "w": 0, "half_life_days": 30}, [0.25, 0.5, 2 ** (-1 / 72), 1]),
    ],
)
def test_each_prior(ask, fusion, settings, priors):
    expected = {memory["id"]: prior for memory, prior in zip(SCENE, priors, strict=True)}
    assert explained(ask(fusion=fusion, as_of=NOW, **settings), "prior") == pytest.approx(expected)


def test_age_prices_near_votes_too_and_counts_from_as_of(ask):
    answer = ask("unheard", prior="age", w=0, half_life_days=10 / 24, as_of=NOW + 10 * HOUR, limit=2)
    assert_scores(answer["results"], near2=0.5 / 62, near1=0.25 / 61)


@pytest.mark.parametrize("prior", ["step", "depth", "age"])
def test_a_pinned_row_is_near_whatever_the_reach(service, ask, prior):
    service.call("PATCH", "/memories/far1", {"pinned": True})
    best = ask("unheard", prior=prior, reach=0, w=0)["results"][0]
    assert (best["id"], best["votes"], best["position"], best["score"]) == ("far1", ["near"], 3, 1 / 61)
    assert [row["id"] for row in ask()["explain"]["lists"]["far"]] == ["far2"]


def test_reach_bounds_the_lexical_arm_only_under_absolute(ask):
    assert dict(ranked(ask(reach=3)["results"]))["far1"] == 1 / 61
    answer = ask(reach=3, fusion="absolute")
    assert set(ids(answer)) == {"near1", "near2", "far2"}
    assert [row["id"] for row in answer["explain"]["lists"]["lexical"]] == ["near2"]


@pytest.mark.parametrize("fusion", ["rrf", "relative", "absolute"])
def test_a_weightless_vote_does_not_pad_a_short_answer(ask, fusion):
    answer = ask("quartz", fusion=fusion, w=0)
    assert set(ids(answer)) == {"near1", "near2"}
    assert answer["explain"]["lists"]["far"] == []


@pytest.mark.parametrize("fusion", ["rrf", "relative", "absolute"])
def test_the_episode_penalty_spares_episodes_pins_and_later_rows(service, ask, fusion):
    service.call("PATCH", "/memories/far2", {"pinned": True})
    service.load(
        [note("old", kind="episode", timestamp=1), note("last", kind="episode", timestamp=NOW - HOUR)]
    )
    plain = dict(ranked(ask(fusion=fusion)["results"]))
    penalties = {"far1": 0.5, "near1": exp(-0.09)}
    expected = {id_: score * penalties.get(id_, 1) for id_, score in plain.items()}
    assert len(expected) == 6
    assert dict(ranked(ask(fusion=fusion, episode_penalty=True)["results"])) == pytest.approx(expected)


def test_there_is_no_penalty_without_an_episode(ask):
    assert ask(episode_penalty=True)["results"] == ask()["results"]


def test_an_absolute_score_is_its_parts_times_its_prior_and_penalty(service, ask):
    service.load([note("episode", kind="episode", timestamp=NOW, degrees=120)])
    results = ask(fusion="absolute", episode_penalty=True)["results"]
    assert len(results) == 5
    for result in results:
        parts = result["explain"]
        factors = [parts.pop("prior"), parts.pop("episode_penalty")]
        assert min(parts.values()) >= 0
        assert result["score"] == pytest.approx(sum(parts.values()) * prod(factors))
    assert results[-1]["score"] == 0


def test_under_absolute_far_limit_keeps_the_best_far_rows_by_fused_score(ask):
    answer = ask("maple", fusion="absolute", far_limit=1)
    assert set(ids(answer)) == {"near1", "near2", "far2"}
    assert [row["id"] for row in answer["explain"]["lists"]["far"]] == ["far2"]


@pytest.mark.parametrize("others", [1, 3000])
def test_absolute_scores_keep_their_scale_at_any_size(service, others):
    service.load([note(f"m{at}", f"harbor w{at} maple", 80 + at % 20) for at in range(others)])
    service.load([note("own", "zebra violin comet")])
    best, second = service.recall("zebra violin comet", vector=axis(1), fusion="absolute", limit=2)["results"]
    assert best["id"] == "own"
    assert 0.85 < best["score"] < 1.3
    assert second["score"] < 0.3


@pytest.mark.parametrize("fusion", ["rrf", "relative", "absolute"])
def test_the_first_and_last_years_give_finite_priors_and_none_above_now(start, fusion):
    service = start(**OWN_VECTORS, fusion=fusion, prior="age", w=0.25, half_life_days=30)
    dates = {"first": "0001-01-01T00:00:00Z", "last": "9999-12-31T23:59:59Z", "now": NOW}
    service.load([note(id_, timestamp=date) for id_, date in dates.items()])
    answer = service.recall("note", vector=axis(1), as_of=NOW, explain=True)
    assert explained(answer, "prior") == {"first": 0.25, "last": 1, "now": 1}
    assert all(0 < result["score"] < 2 for result in answer["results"])
    assert service.call("GET", "/memories/first")["timestamp"] == dates["first"]


@pytest.mark.parametrize(
    "extreme",
    [
        {"prior": "age", "w": 0, "half_life_days": 5e-324},
        {"prior": "age", "half_life_days": 1e308},
        {"prior": "age", "as_of": "0001-01-02T00:00:00Z"},
        {"prior": "age", "as_of": "9999-12-31T23:59:59Z"},
        {"prior": "depth", "depth_exponent": 1e308},
        {"prior": "depth", "window": 2**53, "reach": 2**53, "far_limit": 2**53},
    ],
)
def test_extreme_settings_give_finite_scores(ask, extreme):
    for fusion in ("rrf", "relative", "absolute"):
        assert [0 <= result["score"] < 2 for result in ask(fusion=fusion, **extreme)["results"]] == [True] * 4


def test_min_score_is_inclusive_and_applies_to_the_fused_score(ask):
    assert ids(ask(min_score=1 / 61)) == ["near2", "far1", "near1"]


def test_push_out_is_against_the_window_only_answer_and_before_packing(ask):
    answer = ask("unheard", w=1, limit=2, max_tokens=1)
    assert answer["results"] == []
    assert answer["pushed_out"] == 1
    assert_scores(answer["explain"]["window_only"], near1=1 / 61, near2=1 / 62)
    assert (answer["explain"]["pushed_out"], answer["explain"]["displacers"]) == (["near2"], ["far1"])


def test_a_row_under_min_score_cannot_be_pushed_out(ask):
    answer = ask("unheard", w=1, limit=2, min_score=1 / 61)
    assert (ids(answer), answer["pushed_out"]) == (["near1", "far1"], 0)
