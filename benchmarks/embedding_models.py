"""`python -m benchmarks.embedding_models DATA/locomo`: how the model that the settings select behaves."""

import argparse
import random
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.data import Vectors, read_memories, read_queries, unit
from nearfar.models.base import Embedder
from nearfar.models.factory import create_embedder
from nearfar.service.vectors import fetch_models
from nearfar.settings import load_settings

QUESTIONS = 100


class Facts(NamedTuple):
    facts: tuple[str, ...]
    questions: tuple[str, ...]
    keywords: tuple[str, ...]


def read_facts() -> dict[str, Facts]:
    """By language."""
    _, *sections = Path(__file__).with_name("facts.txt").read_text("utf-8").split("\n[")
    lines = {section[:2]: section.splitlines()[1:] for section in sections}
    return {
        code: Facts(*zip(*(line.split(" | ") for line in some), strict=True)) for code, some in lines.items()
    }


def cosines(embedder: Embedder, queries: Sequence[str], passages: Sequence[str]) -> Vectors:
    fetch_models(embedder, (*queries, *passages))
    asked = np.stack([embedder.embed_query(query) for query in queries])
    made = embedder.embed_passages(passages)
    return np.stack([(asked @ unit(each.vectors).T).max(axis=1) for each in made], 1)


def report_languages(embedder: Embedder) -> None:
    languages = read_facts()
    english = languages["en"]
    print(
        f"Right fact first, of {len(english.facts)}, and the mean cosine of the right and of the wrong ones"
    )
    for code, own in languages.items():
        for way, queries, facts in (
            ("questions", own.questions, own.facts),
            ("keywords", own.keywords, own.facts),
            ("questions, English facts", own.questions, english.facts),
            ("facts, English questions", english.questions, own.facts),
        ):
            scores, right = cosines(embedder, queries, facts), np.eye(len(facts), dtype=bool)
            first = np.sum(scores.argmax(axis=1) == np.arange(len(facts)))
            print(f"{code} {way:25} {first:2} {scores[right].mean():5.2f} {scores[~right].mean():5.2f}")


def report_scale(embedder: Embedder, floor: float, folder: Path) -> None:
    content = {memory["id"]: memory["content"] for memory in read_memories(folder)}
    labelled = [query for query in read_queries(folder) if query["relevant"]]
    queries = random.Random(0).sample(labelled, QUESTIONS)
    evidence = [content[query["relevant"][0]] for query in queries]
    scores = cosines(embedder, [query["query"] for query in queries], evidence)
    scenes = np.array([query["scene"] for query in queries])
    for kind, mean in (
        ("evidence", scores.diagonal().mean()),
        ("unrelated", scores[scenes[:, None] != scenes].mean()),
    ):
        print(f"Mean cosine, {kind}: {mean:.2f}, rescaled {(mean - floor) / (1 - floor):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    process = psutil.Process()
    before = process.memory_info().rss
    with closing(create_embedder(load_settings())) as embedder:
        model = embedder.identify()
        print(f"{model.name}: floor {model.floor}, {(process.memory_info().rss - before) >> 20} MiB")
        report_languages(embedder)
        report_scale(embedder, model.floor, folder)


if __name__ == "__main__":
    main()
