"""Fits the weights of `absolute`, reports how they do on data left out of the fit, and writes their file.

python -m benchmarks.fit --cache DIR [--pooled DATA] [DATA ...]

It fits on the first half of the ordinary set, on the terse facts, and on half A of each DATA. Delete the
cache's `.pickle` files after any change to how text is read or candidates are gathered.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.cases import ORDINARY, TERSE, Case, cases_of
from nearfar.domain.listed import Mask, Scores
from nearfar.ranking.absolute import match_of
from nearfar.ranking.features import features_of
from nearfar.ranking.model import WEIGHTS_FILE, Features, Model, Weights
from nearfar.ranking.order import answers_first
from nearfar.ranking.pairs import Pairs, doubtful, earlier_pairs, later_pairs
from nearfar.ranking.signals import combined, own_match, weigh
from nearfar.ranking.updates import best_of, statements

Sets = dict[str, list[Case]]

# A row's odds of being the answer go as a power of its relevance plus `OFFSET`. The power starts from this.
POWER = 7.0
OFFSET = 0.05
# For pairs, a query of these types counts this many times. Changed facts are rare in long chats, and to
# replace a fact that holds is worse than to leave an update just behind the old one.
EMPHASIS = {"knowledge-update": 5.0, "still_holds": 1.5}
# The pull of each weight towards 0, against a loss to which each set adds at most 1 for a nat a query.
RIDGE = {"relevance": 0.02, "pairs": 0.0005}
# A smaller set counts in proportion to its queries.
FULL_SET = 200
# A pooled set counts as this many, since it alone stands for large namespaces.
POOLED = 2
_STEPS = 16
_NUDGE = 1e-5


class Choices:
    """Many queries' options end to end. The loss is that of choosing a right one, by a softmax."""

    def __init__(self, queries: Sequence[tuple[Features, Mask, float]]) -> None:
        """For each query its options' features, which options are right, and how much it counts."""
        self.names = sorted({name for features, _, _ in queries for name in features.names})
        self.sizes = np.array([len(right) for _, right, _ in queries])
        self.starts = self.sizes.cumsum() - self.sizes
        self.values = np.zeros((len(self.names), self.sizes.sum()))
        for (features, right, _), start in zip(queries, self.starts, strict=True):
            self.values[list(map(self.names.index, features.names)), start : start + len(right)] = (
                features.values
            )
        self.right = np.concatenate([right for _, right, _ in queries])
        self.counts = np.array([count for _, _, count in queries])

    def _shares(self, odds: Scores) -> Scores:
        return odds / np.add.reduceat(odds, self.starts).repeat(self.sizes)

    def fit(
        self, logits: Callable[[Scores], tuple[Scores, Scores]], ridge: float, longest: float, *, each: bool
    ) -> Weights:
        """By Gauss-Newton steps, none over `longest`. With `each`, every right option is wanted, not any."""
        weights, counts = np.zeros(len(self.names)), self.counts.repeat(self.sizes)
        for _ in range(_STEPS):
            values, slopes = logits(weights)
            odds = np.exp(values)
            chosen, wanted = self._shares(odds), self._shares(self.right * (1.0 if each else odds))
            means = np.add.reduceat(slopes * chosen, self.starts, axis=1)
            curvature = (slopes * (chosen * counts)) @ slopes.T - (means * self.counts) @ means.T
            gradient = slopes @ ((chosen - wanted) * counts) + ridge * weights
            step = np.linalg.solve(curvature + ridge * np.eye(len(weights)), gradient)
            weights -= step * min(0.8, longest / np.abs(step).max())
        return Weights(dict(zip(self.names, weights.round(3).tolist(), strict=True)))


def _counted(sets: Sets) -> Iterable[tuple[str, Case, float]]:
    return ((name, case, 1 / max(len(cases), FULL_SET)) for name, cases in sets.items() for case in cases)


def fit_relevance(sets: Sets) -> Weights:
    """A row's odds go as a power of its relevance. Each set has its own, since some are far easier."""
    queries, owns, rooms, lent_names = [], [], [], set[str]()
    for name, case, count in _counted(sets):
        rows, match = case.candidates, match_of(case.candidates)
        # Rules and pairs see to a fact's versions, to stored copies of the query, and to a bare time.
        right = case.relevant | case.rivals if case.query.type in ("update", "repeats") else case.relevant
        kept = answers_first(match, rows) == match
        if (right & kept).any() and not rows.asked.only_a_time:
            (names, values), lends = features_of(match, rows)
            values = np.vstack((values, np.ones(len(match))))[:, kept]
            queries.append((Features((*names, f"~{name}"), values), right[kept], count))
            lent_names.update(names[:lends])
            own, room = own_match(match, rows)
            owns.append(own[kept])
            rooms.append(room[kept])
    choices, own = Choices(queries), np.concatenate(owns)
    is_lent, is_set = (
        np.isin(choices.names, list(names)) for names in (lent_names, [f"~{name}" for name in sets])
    )
    values = choices.values * np.concatenate(rooms)

    def logarithm(lent: Scores, tilt: Scores) -> Scores:
        return np.log(np.maximum(combined(own, lent, tilt), 0) + OFFSET)

    def logits(weights: Scores) -> tuple[Scores, Scores]:
        lent, tilt = (weights * is_lent) @ values, (weights * ~(is_lent | is_set)) @ values
        power, here = POWER * np.exp(3 * (weights * is_set) @ choices.values), logarithm(lent, tilt)
        by_lent, by_tilt = logarithm(lent + _NUDGE, tilt) - here, logarithm(lent, tilt + _NUDGE) - here
        slopes = values * np.where(is_lent[:, None], by_lent, by_tilt) / _NUDGE
        slopes[is_set] = 3 * choices.values[is_set] * here
        return power * here, power * slopes

    fitted = choices.fit(logits, RIDGE["relevance"], 0.15, each=True)
    return Weights({name: weight for name, weight in fitted.by_name.items() if name[0] != "~"})


def fit_pairs(sets: Sets, weights: Weights, pairs_of: Callable[..., Pairs | None]) -> Weights:
    """The first option, with no features, is that the best match stays first."""
    queries = []
    for _, case, count in _counted(sets):
        rows = case.candidates
        relevance, told = weigh(match_of(rows), rows, weights, explain=False)[0], statements(rows)
        best = best_of(relevance, told)
        if (
            best is None
            or case.query.type == "repeats"
            or not (pairs := pairs_of(best, relevance, rows, told))
        ):
            continue
        free = ~doubtful(pairs, rows) if pairs_of is later_pairs else np.ones(len(pairs.others), np.bool_)
        answers = case.current[pairs.others[free]]
        mistaken = case.rivals[best] and answers.any()
        values = np.pad(pairs.features.values[:, free], ((0, 0), (1, 0)))
        count_ = count * EMPHASIS.get(case.query.type, 1)
        queries.append((Features(pairs.features.names, values), np.append(not mistaken, answers), count_))
    choices = Choices(queries)
    return choices.fit(
        lambda weights: (weights @ choices.values, choices.values), RIDGE["pairs"], 2, each=False
    )


def fit(sets: Sets, pooled: Sets | None = None) -> Model:
    """Pooled scenes show how a signal does in a crowd. They are many people's, so they teach no pairs."""
    relevance = fit_relevance(
        sets | {f"{name} {n}": cases for name, cases in (pooled or {}).items() for n in range(POOLED)}
    )
    return Model(
        relevance, fit_pairs(sets, relevance, later_pairs), fit_pairs(sets, relevance, earlier_pairs)
    )


def measure(cases: list[Case], model: Model) -> str:
    """NDCG@10, then by type: how often an answer is first, and how often it is before all its rivals."""
    ordered = [(case, case.order(model)) for case in cases]
    cells = [f"{fmean(case.ndcg(order) for case, order in ordered):.1f}"]
    for kind in sorted({case.query.type for case in cases if case.rivals.any()}):
        own = [(case, order) for case, order in ordered if case.query.type == kind and case.rivals.any()]
        first = sum(bool(case.current[order[0]]) for case, order in own)
        ahead = sum(case.beats_rivals(order) for case, order in own)
        cells.append(f"{kind} {first}, {ahead} of {len(own)}")
    return "; ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="*", help="each as for `nearfar eval`")
    parser.add_argument(
        "--pooled", type=Path, action="append", default=[], help="also fit on its scenes pooled"
    )
    parser.add_argument("--cache", type=Path, required=True, help="a folder for vectors and candidates")
    parser.add_argument("--out", type=Path, default=WEIGHTS_FILE, help="by default, the file that ships")
    parser.add_argument("--no-confidence", action="store_true", help="do not then refit `confidence`")
    arguments = parser.parse_args()
    tuning: Sets = {
        "ordinary": cases_of(ORDINARY / "a", arguments.cache),
        "terse": cases_of(TERSE, arguments.cache),
    }
    confirming: Sets = {"ordinary": cases_of(ORDINARY / "b", arguments.cache)}
    for path in arguments.data:
        cases = cases_of(path, arguments.cache)
        tuning[path.name], confirming[path.name] = (
            [each for each in cases if each.half == half] for half in (0, 1)
        )

    pooled = {path.name: cases_of(path, arguments.cache, pooled=True) for path in arguments.pooled}

    model = fit(tuning, pooled)
    fitted = {name: weights.by_name for name, weights in model._asdict().items()}
    arguments.out.write_text(json.dumps(fitted, indent=2) + "\n", encoding="utf-8")
    print(f"{measure.__doc__}\n")
    print("| Set | Half A | Half A, with the set left out of the fit | Half B |\n|---|---|---|---|")
    for name, cases in tuning.items():
        without = fit(
            *({other: own for other, own in sets.items() if other != name} for sets in (tuning, pooled))
        )
        held_out = measure(confirming[name], model) if name in confirming else ""
        print(f"| {name} | {measure(cases, model)} | {measure(cases, without)} | {held_out} |")
    if not arguments.no_confidence and arguments.out == WEIGHTS_FILE:
        # In a new process, which reads the new weights.
        given = ["--cache", arguments.cache, *arguments.data]
        subprocess.run([sys.executable, "-m", "benchmarks.fit_confidence", *given], check=True)


if __name__ == "__main__":
    main()
