"""How likely a candidate is to answer the query: that its side holds an answer, times that it is one if so.

Both are logistic models. Neither reads the namespace's size, the prior, or a row of the other side.
"""

import math
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import orjson

from nearfar.domain.listed import Mask, Scores, Slots
from nearfar.ranking.candidates import Candidates

# What there is to go by: a reranker's logits too, both arms, or only the query's words or its vector.
Mode = Literal["reranked", "plain", "words", "vector"]

# `benchmarks/fit_confidence.py` writes it.
WEIGHTS_FILE = Path(__file__).with_name("confidence.json")
WEIGHTS: dict[Mode, dict[str, dict[str, float]]] = orjson.loads(WEIGHTS_FILE.read_bytes())

# A side's rows are worth showing to a model if it is this likely to hold an answer.
ANSWERED = 0.45
# There is less to go by there, and a right answer in other words scores lower.
_ANSWERED_OUTSIDE_ENGLISH = 0.33
_LEAST_CHANCE = 0.02
_RELATED = 0.2
# Behind several copies of the best row, a second fact has little chance of being the answer, yet bears on it.
_BEARING = 0.25
_LEADERS = 3
# The row in this place shows what a match by chance scores.
_BACKGROUND = 8
_FLOOR = 0.05


class Evidence(NamedTuple):
    rows: Candidates
    # Before the second stage, and after every step but the prior.
    first: Scores
    relevance: Scores
    # NaN for a row that the reranker cannot read. None if it did not run.
    logits: Scores | None
    has_vector: bool
    in_english: bool
    # The names and rare words that no row holds, each with whether it is written as a name.
    unknown_words: dict[str, bool]


class Side(NamedTuple):
    """The features of the near candidates, or of the far ones."""

    mode: Mode
    # Best first.
    places: Slots
    answered: dict[str, float]
    which: dict[str, Scores | float]


def judge(evidence: Evidence) -> tuple[Scores, Mask]:
    """Each candidate's confidence, and whether it is worth showing."""
    confidence, relevant = np.zeros(len(evidence.first)), np.zeros(len(evidence.first), np.bool_)
    for side in sides_of(evidence):
        answered, which = chances(side)
        confidence[side.places] = answered * which
        if answered >= (ANSWERED if evidence.in_english else _ANSWERED_OUTSIDE_ENGLISH):
            relevant[side.places] = stand_out(evidence.relevance[side.places], which)
    return confidence, relevant


def stand_out(relevance: Scores, which: Scores) -> Mask:
    """Of a side's rows, best first: those that have a chance, and are not merely the best of the rest."""
    return (which >= _LEAST_CHANCE) & (relevance >= min(relevance[0] / 2, _RELATED)) | (relevance >= _BEARING)


def chances(side: Side) -> tuple[Scores, Scores]:
    """That it holds an answer, and that each of its rows then is one."""
    of_side, of_rows = WEIGHTS[side.mode]["answered"], WEIGHTS[side.mode]["which"]
    return (
        _chance(sum(of_side[name] * value for name, value in side.answered.items())),
        _chance(sum(of_rows[name] * values for name, values in side.which.items())),
    )


def sides_of(evidence: Evidence) -> list[Side]:
    order = (-evidence.relevance).argsort(kind="stable")
    far = evidence.rows.far[order]
    return [_side(evidence, places) for places in (order[~far], order[far]) if len(places)]


def _side(evidence: Evidence, places: Slots) -> Side:
    rows, leaders = evidence.rows, places[:_LEADERS]
    logs = np.log(evidence.relevance[places].clip(0, 1.2) + _FLOOR)
    behind, best = logs - logs[0], float(logs[0])
    firsts = sorted(evidence.first[places[:_BACKGROUND]].tolist())
    background = math.log(max(firsts[0], 0) * (len(places) >= _BACKGROUND) + _FLOOR)
    foreign, turn = not evidence.in_english, bool(rows.turns and rows.turns.conversation[places[0]])
    cosine = max(rows.cosine[leaders].tolist())
    lexical, unknown = min(max(rows.lexical[leaders].tolist()), 1), bool(evidence.unknown_words)
    held = float(rows.holds[:, leaders].mean(axis=0).max()) if len(rows.holds) else 0
    answered: dict[str, float] = {
        "bias": 1,
        "best": best,
        "background": background,
        "cosine": cosine,
        "highest_cosine": float(rows.cosine[places].max()),
        "lexical": lexical,
        "timely": bool(rows.timely[places[0]]),
        "names_a_speaker": "not_named" in rows.voices,
        "turn": turn,
        "turn.cosine": turn * cosine,
        "foreign": foreign,
        "foreign.best": foreign * best,
        "unknown_word": unknown,
        "unknown_name": any(evidence.unknown_words.values()),
        # A row that has the query's other words is about something else, not about it in other words.
        "unknown_word.other_terms": unknown * held,
        "terms": held,
        "foreign.unknown_word": foreign and unknown,
    }
    mode: Mode = "words" if not evidence.has_vector else "vector" if rows.asked.length < 0 else "plain"
    if mode == "plain" and evidence.logits is not None and not math.isnan(evidence.logits[places[0]]):
        mode = "reranked"
        answered["logit"] = float(np.nanmax(evidence.logits[leaders])) / 10
        answered["turn.logit"] = turn * answered["logit"]
    which: dict[str, Scores | float] = {
        "bias": 1,
        "best": best,
        "behind": behind,
        "rank": np.log1p(np.arange(len(places))),
        "rivals": math.log(float(np.exp(6 * behind[:_BACKGROUND]).sum())),
    }
    return Side(mode, places, answered, which)


def _chance(log_odds: Scores | float) -> Scores:
    return 1 / (1 + np.exp(-log_odds))  # type: ignore[no-any-return]
