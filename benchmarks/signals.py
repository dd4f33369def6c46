"""What each signal of `absolute` adds: recalls with one scene a namespace, and that signal's weights at 0.

python -m benchmarks.signals DATA [--cache DIR] [--half A|B]
"""

import argparse
import tempfile
from dataclasses import fields, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from more_itertools import sliced

from nearfar.domain.fields import MAX_BATCH
from nearfar.domain.ranking import Ranking
from nearfar.evaluation.arms import Setup
from nearfar.evaluation.instrument import read_data
from nearfar.evaluation.rotation import write_rows
from nearfar.evaluation.trials import CUT, Asker, Score, score
from nearfar.evaluation.vectors import embed
from nearfar.ranking import signals
from nearfar.settings import load_settings
from nearfar.startup import open_service

ALL_ON = "nothing"
SWITCHED_OFF = {
    ALL_ON: [],
    "neighbors": ["question_before", "reply_after", "terms_before"],
    "conversation": ["best_of_conversation"],
    "speaker": ["other_speaker", "not_the_subject", "other_voice"],
    "substance": ["turn", "opens_conversation", "first_person", "number", "brief", "undated"],
    "time_cue": ["within_cue", "outside_cue", "event_within_cue"],
    "outdated": ["outdated"],
    "identifier": ["identifier", "lacks_identifier"],
    "every weight": [field.name for field in fields(signals.Weights)],
}


def measure(
    folder: Path, cache: Path | None, half: str | None, speaker: str | None
) -> tuple[dict[str, list[Score]], list[str]]:
    """Each variant's scores, and each query's type."""
    data, setup = read_data(folder, speaker=speaker), Setup(Ranking(), CUT)
    scores: dict[str, list[Score]] = {name: [] for name in SWITCHED_OFF}
    types, loaded = [], set()
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_service(load_settings(data_dir=Path(scratch), database_url=None), background=False) as service,
    ):
        vectors = embed(service, data, cache)
        for query, vector in zip(data.queries, vectors.queries, strict=True):
            if half and "AB"[data.half(query)] != half:
                continue
            if query.scene not in loaded:
                loaded.add(query.scene)
                for batch in sliced(data.scenes[query.scene], MAX_BATCH):
                    write_rows(service, query.scene, data, vectors, batch)
            types.append(query.type)
            ask = Asker(service, query.scene, query, vector, query.as_of)
            for name, off in SWITCHED_OFF.items():
                with patch.object(signals, "WEIGHTS", replace(signals.WEIGHTS, **dict.fromkeys(off, 0.0))):
                    scores[name].append(score(ask(setup), query, data))
    return scores, types


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="as for `nearfar eval`")
    parser.add_argument("--cache", type=Path, help="as for `nearfar eval`")
    parser.add_argument("--speaker", help="as for `nearfar eval`")
    parser.add_argument("--half", choices=("A", "B"), help="only the tuning scenes, or the confirming ones")
    arguments = parser.parse_args()
    scores, types = measure(arguments.data, arguments.cache, arguments.half, arguments.speaker)

    print(f"{len(types)} queries. Gains are paired, with their standard errors.\n")
    print("| Off | NDCG@10 | Recall@10 | It adds, NDCG@10 | It adds, recall@10 | Outdated first |")
    print("|---" * 6 + "|")
    measures = {name: np.array([(each.ndcg, each.recall) for each in own]) for name, own in scores.items()}
    for name, own in measures.items():
        gains = (measures[ALL_ON] - own).T
        updates = [
            each.outdated_first
            for each, kind in zip(scores[name], types, strict=True)
            if kind == "knowledge-update" and each.outdated_first is not None
        ]
        cells = [
            name,
            *(f"{mean:.1f}" for mean in own.mean(axis=0)),
            *(f"{gain.mean():+.1f} ± {gain.std(ddof=1) / len(gain) ** 0.5:.1f}" for gain in gains),
            f"{sum(updates)} of {len(updates)}",
        ]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
