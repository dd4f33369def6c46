"""`python -m benchmarks.embedding_models DATA/locomo`: how the model that the settings select behaves."""

import argparse
import random
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.data import Vectors, read_memories, read_queries
from nearfar.models.base import Embedder
from nearfar.models.factory import create_embedder
from nearfar.settings import load_settings

# Model-written: a memory, and a question about it in Japanese and in English.
JAPANESE = (
    ("来週は京都で会議があります。", "打ち合わせの場所はどこ？", "where is next week's meeting?"),
    ("娘はピーナッツアレルギーです。", "子どもが食べられないものは？", "what can't my child eat?"),
    ("去年、大学院で海洋生物学の修士号を取りました。", "私の学位は何？", "which degree did I finish?"),
    ("予備の鍵は青い植木鉢の下にあります。", "スペアキーの隠し場所", "where is the spare key?"),
    ("毎朝六時に犬を散歩させています。", "ペットの日課は？", "my pet's daily routine"),
    ("家賃は来月から八パーセント上がります。", "部屋代の値上げ", "is the rent going up?"),
    ("母の誕生日は三月三日です。", "お母さんが生まれた日はいつ？", "when was my mother born?"),
    ("サーバーは昨夜ディスクが一杯になって止まりました。", "システム障害の原因", "what caused the outage?"),
    ("コーヒーより紅茶のほうが好きです。", "好みの飲み物は？", "favourite drink"),
    ("夏休みに沖縄でダイビングをしました。", "休暇の旅行先", "where did I go on holiday?"),
)
QUESTIONS = 100


def cosines(embedder: Embedder, queries: Sequence[str], passages: Sequence[str]) -> Vectors:
    asked = np.stack([embedder.embed_query(query) for query in queries])
    return np.stack([(asked @ each.vectors.T).max(axis=1) for each in embedder.embed_passages(passages)], 1)


def report_japanese(embedder: Embedder) -> None:
    memories, *questions = zip(*JAPANESE, strict=True)
    for language, asked in zip(("Japanese", "English"), questions, strict=True):
        right = np.sum(cosines(embedder, asked, memories).argmax(axis=1) == np.arange(len(memories)))
        print(f"Right memory first, asked in {language}: {right} of {len(memories)}")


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
        report_japanese(embedder)
        report_scale(embedder, model.floor, folder)


if __name__ == "__main__":
    main()
