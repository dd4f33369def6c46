"""Text to the ids that a model reads."""

import os
from pathlib import Path
from typing import Protocol

# XLM-R's own ids. The others are SentencePiece's plus one.
_START, _END, _UNKNOWN = 0, 2, 3


class Tokenizer(Protocol):
    def ids(self, text: str) -> list[int]:
        """With those that the model adds around every text."""

    def fit(self, text: str, tokens: int) -> int:
        """How many leading characters of the text fit into so many tokens."""


class JsonTokenizer:
    def __init__(self, path: Path) -> None:
        # It reads this when it is imported.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        import tokenizers

        self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        # "[SEP]" in a memory is text.
        self._tokenizer.encode_special_tokens = True

    def ids(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text).ids
        return ids

    def fit(self, text: str, tokens: int) -> int:
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        return len(text) if len(encoding) <= tokens else int(encoding.offsets[tokens][0])


class XlmrTokenizer:
    """SentencePiece holds XLM-R's 250,000 pieces in a fifth of the memory that `tokenizers` takes."""

    def __init__(self, path: Path) -> None:
        import sentencepiece

        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes())

    def ids(self, text: str) -> list[int]:
        return [_START, *(piece + 1 if piece else _UNKNOWN for piece in self._pieces.encode(text)), _END]

    def fit(self, text: str, tokens: int) -> int:
        offsets = self._pieces.encode_as_offset_mapping(text)["offsets"]
        return len(text) if len(offsets) <= tokens else int(offsets[tokens][0])
