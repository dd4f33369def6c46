"""`python -m benchmarks.fit_alignment DATA`: fits the turn from the multilingual model to the default.

The multilingual model gives a text and its translation nearly the same vector, so English text is enough.
It is sentences and single words from LongMemEval's turns (MIT licence), and none of its questions. The fit
is a rotation about the two models' means (orthogonal Procrustes), which keeps the model's own distances.

Vectors that are already stored are not turned again, so a new fit should stay close to the last.
"""

import argparse
import random
import re
from pathlib import Path

import numpy as np

from benchmarks.data import Vectors, read_memories, unit
from nearfar.models.local import LocalEmbedder
from nearfar.models.multilingual import ALIGNMENT, load_multilingual
from nearfar.settings import Settings

SOURCES = (("longmemeval-user", "user"), ("longmemeval-long", "assistant"))
SENTENCES_A_SOURCE = 6000
WORDS = 3000


def sample_texts(data: Path) -> list[str]:
    texts = []
    for folder, speaker in SOURCES:
        turns = (row["content"] for row in read_memories(data / folder) if row["speaker"] == speaker)
        sentences = {each for turn in turns for each in re.split(r"(?<=[.!?])\s+|\n+", turn)}
        short = sorted(each for each in sentences if each.isascii() and 8 <= len(each) <= 160)
        texts += random.Random(0).sample(short, SENTENCES_A_SOURCE)
    words = sorted({word for text in texts for word in re.findall("[a-z]{4,}", text)})
    return texts + random.Random(0).sample(words, WORDS)


def fit(source: Vectors, target: Vectors) -> Vectors:
    """The rotation, and in the last row what to add after it."""
    source_mean, target_mean = source.mean(axis=0, dtype=np.float64), target.mean(axis=0, dtype=np.float64)
    left, _, right = np.linalg.svd((source - source_mean).T @ (target - target_mean))
    rotation = left @ right
    return np.vstack([rotation, target_mean - source_mean @ rotation]).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    texts = sample_texts(parser.parse_args().data)
    multilingual, english = load_multilingual(None), LocalEmbedder(Settings())
    source = unit(np.stack([multilingual.embed(text) for text in texts]))
    target = np.stack([english.embed_query(text) for text in texts])
    alignment = fit(source, target)
    np.save(ALIGNMENT, alignment.astype("<f2"))
    agreement = np.sum(unit(source @ alignment[:-1] + alignment[-1]) * target, axis=1).mean()
    print(f"Wrote {ALIGNMENT}. Mean cosine between the two models on these texts: {agreement:.3f}")


if __name__ == "__main__":
    main()
