"""Fits `confidence`, with and without the reranker, and draws its calibration on the half left out.

python -m benchmarks.fit_confidence --cache DIR [--plot FILE] [DATA ...]

Each query is put to its whole scene, to another scene, and to a few of its scene's rows with and without its
answers. It is also asked about something else, by changing a name in it. `python -m benchmarks.fit` runs this
after it has fitted the weights that it depends on.
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any, get_args
from unittest.mock import patch

import numpy as np
from more_itertools import sliced

from benchmarks.cases import ORDINARY, rivals_in
from nearfar.domain.embedded import Vector
from nearfar.domain.fields import MAX_BATCH
from nearfar.domain.listed import Mask, Scores
from nearfar.domain.recall import RecallRequest
from nearfar.evaluation.dataset import Dataset, Query
from nearfar.evaluation.instrument import read_data
from nearfar.evaluation.rotation import write_rows
from nearfar.evaluation.vectors import Vectors, embed
from nearfar.ranking import confidence
from nearfar.ranking.confidence import WEIGHTS_FILE, Evidence, Mode, Side, sides_of
from nearfar.service.namespaces import delete_namespace
from nearfar.service.parts import Service
from nearfar.service.recall import answering, judging
from nearfar.service.recall.query import embed_query
from nearfar.settings import load_settings
from nearfar.startup import open_service
from nearfar.text.detection import languages_of, script_of
from nearfar.text.rare_words import rare_words

# Of each half of a set.
MOST_QUERIES = 200
FEW_ROWS = (3, 20)
# Confidence is right where a third of the queries have no answer.
WITHOUT_ANSWER = 0.5
RIDGE = 0.3
CUT = 10
_EDGES = (0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1)

Fitted = dict[str, dict[str, dict[str, float]]]


@dataclass(slots=True)
class Sample:
    source: str
    # "scene", "few rows" or "pooled".
    size: str
    half: int
    query: Query
    side: Side
    # For the side's first rows.
    right: Mask

    def weight(self) -> float:
        return 1 if self.query.relevant else WITHOUT_ANSWER


def samples_of(service: Service, path: Path, cache: Path, *, half: int | None = None) -> Iterator[Sample]:
    """All of them belong to `half`, if it is given."""
    data = read_data(path)
    vectors, dice = embed(service, data, cache), Random(0)
    pairs = list(zip(data.queries, vectors.queries, strict=True))
    halves = [[pair for pair in pairs if data.half(pair[0]) == each] for each in (0, 1)]
    pairs = [pair for own in halves for pair in dice.sample(own, min(len(own), MOST_QUERIES))]
    elsewhere, rivals = data.elsewhere(), rivals_in(path)

    spoken = {scene: _language(data, numbers) for scene, numbers in data.scenes.items()}

    asked_in: dict[tuple[str, Sequence[int]], list[tuple[Query, Vector]]] = {}
    for query, vector in [*pairs, *zip(data.unanswerable, vectors.unanswerable, strict=True)]:
        asked_in.setdefault(("scene", data.scenes[query.scene]), []).append((query, vector))
    changed = dict(_about_something_else(data, [query for query, _ in pairs], dice))
    for number, (query, vector) in enumerate(pairs):
        blank = replace(query, relevant=frozenset())
        # A scene in another language may be a translation, and hold the answer.
        if query.scene in elsewhere and spoken[query.scene] == spoken[elsewhere[query.scene]]:
            asked_in.setdefault(("scene", data.scenes[elsewhere[query.scene]]), []).append((blank, vector))
        others = _unrelated(data, query, rivals.get(query.id, []))
        others = dice.sample(others, min(len(others), FEW_ROWS[number % len(FEW_ROWS)]))
        asked_in.setdefault(("few rows", tuple(sorted(others))), []).append((blank, vector))
        with_answers = tuple(sorted(others[1:] + data.answers(query)))
        asked_in.setdefault(("few rows", with_answers), []).append((query, vector))
        if text := changed.get(query.id):
            for where in (("scene", data.scenes[query.scene]), ("few rows", with_answers)):
                asked_in[where].append((replace(blank, text=text), service.embedder.embed_query(text)))
    all_known = set()
    for (size, numbers), queries in asked_in.items():
        _write(service, data, vectors, numbers)
        for query, vector in queries:
            own = data.half(query) if half is None else half
            for side, right in _ask(service, data, numbers, query, vector):
                # Cutting a scene down may remove the row that brought in a name, as no real namespace does.
                if (
                    query.relevant
                    and side.mode == "plain"
                    and size == "scene"
                    and not side.answered["unknown_word"]
                ):
                    all_known.add(query.id)
                if not (query.relevant and query.id in all_known and side.answered["unknown_word"]):
                    yield Sample(path.name, size, own, query, side, right)
        delete_namespace(service, "scene")


def pooled_samples(service: Service, path: Path, cache: Path) -> Iterator[Sample]:
    """Half B's queries, with all scenes near in one namespace. Other scenes' rows count as wrong."""
    data = read_data(path)
    vectors, numbers = embed(service, data, cache), range(len(data.rows))
    _write(service, data, vectors, numbers)
    pairs = [pair for pair in zip(data.queries, vectors.queries, strict=True) if data.half(pair[0])]
    for query, vector in pairs[:MOST_QUERIES]:
        for side, right in _ask(service, data, numbers, query, vector):
            yield Sample(path.name, "pooled", 1, query, side, right)
    delete_namespace(service, "scene")


def _about_something_else(data: Dataset, queries: list[Query], dice: Random) -> Iterator[tuple[str, str]]:
    """By id: queries with a name or a rare word of their answer changed for one that the scene lacks."""
    rare = {query.id: rare_words(query.text, languages_of(query.text), bool) for query in queries}
    for query in queries:
        answers = " ".join(data.rows[number].draft.content for number in data.answers(query))
        if not (shared := [word for word in rare[query.id] if word in answers]):
            continue
        word, scene = dice.choice(shared), data.scenes[query.scene]
        held = " ".join(data.rows[number].draft.content for number in scene).casefold()
        words = {each for some in rare.values() for each in some if script_of(each) == script_of(word)}
        if others := sorted(each for each in words if each.casefold() not in held):
            other = dice.choice(others)
            # People do not always give a name its capital.
            yield query.id, query.text.replace(word, dice.choice((other, other.lower())))


def _language(data: Dataset, numbers: range) -> str:
    told = (languages_of(data.rows[number].draft.content)[-1].code for number in numbers[:20])
    return Counter(told).most_common(1)[0][0]


def _unrelated(data: Dataset, query: Query, rivals: list[str]) -> list[int]:
    """The rows of its scene that neither answer it, nor once did, nor lie in an answer's conversation."""
    talks = {data.rows[number].draft.conversation for number in data.answers(query)} - {None}
    related = query.relevant.union(rivals)
    rows = ((number, data.rows[number]) for number in data.scenes[query.scene])
    return [number for number, row in rows if row.id not in related and row.draft.conversation not in talks]


def _write(service: Service, data: Dataset, vectors: Vectors, numbers: Sequence[int]) -> None:
    some = Dataset((data.rows[number] for number in numbers), [])
    theirs = replace(vectors, rows=[vectors.rows[number] for number in numbers])
    for batch in sliced(range(len(numbers)), MAX_BATCH):
        write_rows(service, "scene", some, theirs, batch)


def _ask(
    service: Service, data: Dataset, numbers: Sequence[int], query: Query, vector: Vector
) -> Iterator[tuple[Side, Mask]]:
    """Once in each mode that applies."""
    seen: list[Evidence] = []

    def note(evidence: Evidence) -> tuple[Scores, Mask]:
        seen.append(evidence)
        return evidence.first, evidence.rows.far

    request = RecallRequest(namespace="scene", query=query.text, vector=vector, as_of=query.as_of)
    settings = {"window": len(numbers) + 1, "fusion": "absolute", "rerank": False}
    with patch.object(judging, "judge", note):
        answering.recall(service, request, settings)
        answering.recall(service, request, settings | {"rerank": True})
        answering.recall(service, request.model_copy(update={"query": ""}), settings)
        with patch.object(answering, "embed_query", lambda *given: replace(embed_query(*given), probe=None)):
            answering.recall(service, request, settings)
    by_mode = {side.mode: (side, each.rows.slots) for each in seen for side in sides_of(each)}
    for side, slots in by_mode.values():
        ids = [data.rows[numbers[slot]].id for slot in slots[side.places[:CUT]]]
        yield side, np.array([id_ in query.relevant for id_ in ids])


def _logistic(columns: dict[str, Scores], labels: Scores, counts: Scores) -> dict[str, float]:
    """By Newton's method."""
    values = np.array(list(columns.values()), np.float64)
    weights = np.zeros(len(values))
    for _ in range(25):
        chances = 1 / (1 + np.exp(-weights @ values))
        curvature = (values * (counts * chances * (1 - chances))) @ values.T + RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, values @ (counts * (chances - labels)) + RIDGE * weights)
    return dict(zip(columns, weights.round(3).tolist(), strict=True))


def _of_rows(sample: Sample, name: str) -> Scores:
    return np.broadcast_to(sample.side.which[name], len(sample.side.places))[:CUT]


def fit(samples: Sequence[Sample]) -> Fitted:
    fitted: Fitted = {}
    for mode in get_args(Mode):
        own = [each for each in samples if each.side.mode == mode]
        answered = [each for each in own if each.right.any()]
        of_sides = {
            name: np.array([each.side.answered[name] for each in own]) for name in own[0].side.answered
        }
        of_rows = {
            name: np.concatenate([_of_rows(each, name) for each in answered]) for name in own[0].side.which
        }
        labels, counts = np.array([(each.right.any(), each.weight()) for each in own]).T
        right = np.concatenate([each.right for each in answered]).astype(np.float64)
        fitted[mode] = {
            "answered": _logistic(of_sides, labels, counts),
            "which": _logistic(of_rows, right, np.ones(len(right))),
        }
    return fitted


def calibration(samples: Sequence[Sample]) -> tuple[list[tuple[float, float]], float]:
    """For each band, the mean confidence and the share that was right; and the mean gap between the two."""
    said = np.concatenate([np.multiply(*confidence.chances(each.side))[:CUT] for each in samples])
    right = np.concatenate([each.right for each in samples])
    counts = np.concatenate([np.full(len(each.right), each.weight()) for each in samples])
    bands = [np.digitize(said, _EDGES[1:-1]) == band for band in range(len(_EDGES) - 1)]
    bands = [band for band in bands if band.sum() >= 2 * CUT]
    points = [
        (np.average(said[band], weights=counts[band]), np.average(right[band], weights=counts[band]))
        for band in bands
    ]
    gap = np.average([abs(x - y) for x, y in points], weights=[counts[band].sum() for band in bands])
    return points, float(gap)


def _groups(samples: Sequence[Sample], mode: Mode) -> dict[str, list[Sample]]:
    names = {"few rows": "3 to 20 rows", "scene": "A whole scene", "pooled": "All scenes pooled"}
    groups: dict[str, list[Sample]] = {name: [] for name in (*names.values(), "Not English")}
    for each in samples:
        if each.side.mode == mode:
            groups["Not English" if each.side.answered["foreign"] else names[each.size]].append(each)
    return {name: own for name, own in groups.items() if len(own) >= 5 * CUT}


def draw(samples: Sequence[Sample], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.4), layout="constrained")
    panels: Any = figure.subplots(1, 2, sharey=True)
    titles: dict[Mode, str] = {"plain": "Without rerank", "reranked": "With rerank"}
    for panel, (mode, title) in zip(panels, titles.items(), strict=True):
        panel.plot((0, 1), (0, 1), color="0.6", linewidth=0.7)
        for name, own in _groups(samples, mode).items():
            panel.plot(*zip(*calibration(own)[0], strict=True), marker="o", markersize=4, label=name)
        panel.set(title=title, xlabel="Confidence")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Share of results that answer")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=100)


def collect(paths: Sequence[Path], cache: Path) -> list[Sample]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_service(load_settings(data_dir=Path(scratch), database_url=None), background=False) as service,
    ):
        service.reranker.warm()
        samples = [
            each for half in (0, 1) for each in samples_of(service, ORDINARY / "ab"[half], cache, half=half)
        ]
        samples += (each for path in paths for each in samples_of(service, path, cache))
        if paths:
            samples += pooled_samples(service, paths[0], cache)
    return samples


def refit(paths: Sequence[Path], cache: Path, plot: Path | None = None) -> None:
    """The first of `paths` is also asked with its scenes pooled, only to be measured."""
    samples = collect(paths, cache)
    fitted = fit([each for each in samples if each.half == 0])
    WEIGHTS_FILE.write_text(json.dumps(fitted, indent=2) + "\n", encoding="utf-8")
    confirming = [each for each in samples if each.half == 1]
    print("| Confidence on half B | Queries | Mean gap to the share that answers |\n|---|---:|---:|")
    with patch.object(confidence, "WEIGHTS", fitted):
        for mode in get_args(Mode):
            for name, own in _groups(confirming, mode).items():
                print(f"| {mode}: {name} | {len(own)} | {calibration(own)[1]:.3f} |")
        if plot:
            draw(confirming, plot)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="*", help="each as for `nearfar eval`")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for vectors")
    parser.add_argument("--plot", type=Path, help="where to draw the calibration")
    arguments = parser.parse_args()
    refit(arguments.data, arguments.cache / "vectors", arguments.plot)


if __name__ == "__main__":
    main()
