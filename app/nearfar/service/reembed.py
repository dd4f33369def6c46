"""Changing the database's embedding model.

New vectors are staged beside the old ones, which go on serving, and one transaction then swaps them all.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from more_itertools import constrained_batches

from nearfar.domain.embedded import Embedded, ModelIdentity, same_model
from nearfar.domain.memory import Memory
from nearfar.domain.namespace import Head
from nearfar.errors import ConfigurationError, ConflictError, EmbedderUnavailableError, InvalidInputError
from nearfar.limits.jobs import patiently
from nearfar.models.base import Embedder
from nearfar.service.vectors import embedded_passages, fetch_models
from nearfar.store import staging
from nearfar.store.database import Store
from nearfar.store.reader import Reader
from nearfar.store.writer import Writer

# Told how many rows have their new vectors, and how many there are.
Progress = Callable[[int, int], None]

# A kill loses at most one step's work.
_STEP_ROWS = 128
_STEP_CHARACTERS = 100_000
# Writers wait while the last rows are embedded, so catch up first, unless they outpace the model.
_FEW_ROWS = 32
_MOST_PASSES = 8


@dataclass(frozen=True, slots=True)
class Outcome:
    old: ModelIdentity | None
    # None when the database already had the model, or had none.
    new: ModelIdentity | None
    rows: int = 0
    replaced_supplied: int = 0
    # Staged by a run that was never finished.
    discarded: int = 0


@dataclass(frozen=True, slots=True)
class _Survey:
    rows: int
    supplied: int
    waiting: list[tuple[Head, list[int]]]

    def left(self) -> int:
        return sum(len(seqs) for _, seqs in self.waiting)


def reembed(
    store: Store, embedder: Embedder, progress: Progress, *, replace_supplied: bool = False
) -> Outcome:
    """Safe to kill at any moment; the next run with the same model goes on from there."""
    with store.read() as reader:
        old = reader.model()
    if old is None or same_model(old.name, embedder.name):
        return Outcome(old, None, discarded=_discard_staged(store))

    with patiently():
        move = _Move(store, embedder, embedder.identify(), progress, replace_supplied)
    survey = move.run()
    store.erase_leftovers()
    return Outcome(old, move.model, survey.rows, survey.supplied)


def _discard_staged(store: Store) -> int:
    with store.read() as reader:
        names = [head.name for head in staging.all_heads(reader)]
    discarded = 0
    for name in names:
        with store.write() as writer:
            if head := writer.lock(name):
                discarded += staging.unstage(writer, head)
    return discarded


@dataclass(frozen=True, slots=True)
class _Move:
    store: Store
    embedder: Embedder
    model: ModelIdentity
    progress: Progress
    replace_supplied: bool

    def run(self) -> _Survey:
        for _ in range(_MOST_PASSES - 1):
            if self.catch_up() <= _FEW_ROWS:
                # An endpoint is waited for in the next pass, where no writer has to wait too.
                with suppress(EmbedderUnavailableError):
                    return self.switch()
        self.catch_up()
        return self.switch()

    def catch_up(self) -> int:
        """Stages the rows that lack new vectors, with no lock held while embedding. How many there were."""
        with self.store.read() as reader, patiently():
            survey = self._survey(reader, staging.all_heads(reader))
            for head, rows in self._steps(reader, survey):
                embedded = self._embed(rows)
                with self.store.write() as writer:
                    if (current := writer.lock(head.name)) is not None:
                        self._stage(writer, current, rows, embedded)
        return survey.left()

    def switch(self) -> _Survey:
        with self.store.write() as writer:
            heads = staging.lock_every_namespace(writer)
            survey = self._survey(writer, heads)
            for head, rows in self._steps(writer, survey):
                self._stage(writer, head, rows, self._embed(rows))
            staging.promote(writer, heads, self.model)
        return survey

    def _survey(self, reader: Reader, heads: Sequence[Head]) -> _Survey:
        rows = supplied = 0
        waiting = []
        for head in heads:
            seqs = []
            for row in staging.standings(reader, head):
                rows += 1
                supplied += row.supplied
                if not (row.staged_model and same_model(row.staged_model, self.model.name)):
                    seqs.append(row.seq)
            waiting.append((head, seqs))
        if supplied and not self.replace_supplied:
            raise ConflictError(
                None,
                f"{supplied:,} of the {rows:,} memories hold a vector that a caller sent, which cannot be "
                "made again",
                "the database still has its model. Keep them with `nearfar export` if they matter, then add "
                "--replace-supplied to embed those memories' content instead",
            )
        return _Survey(rows, supplied, waiting)

    def _steps(self, reader: Reader, survey: _Survey) -> Iterator[tuple[Head, Sequence[Memory]]]:
        done = survey.rows - survey.left()
        self.progress(done, survey.rows)
        for head, seqs in survey.waiting:
            for page in reader.pages_of(head, seqs):
                for rows in constrained_batches(page, _STEP_CHARACTERS, _STEP_ROWS, _length, strict=False):
                    yield head, rows
                    done += len(rows)
                    self.progress(done, survey.rows)

    def _stage(self, writer: Writer, head: Head, rows: Sequence[Memory], embedded: list[Embedded]) -> None:
        """Leaves out what was deleted, rewritten or moved while it was being embedded."""
        stored, _ = writer.rows_and_token(head, [row.seq for row in rows])
        unchanged = [
            (row.seq, vectors)
            for row, vectors in zip(rows, embedded, strict=True)
            if row.seq in stored and stored[row.seq].content == row.content
        ]
        staging.stage(writer, head, self.model, unchanged)

    def _embed(self, rows: Sequence[Memory]) -> list[Embedded]:
        fetch_models(self.embedder, (row.content for row in rows))
        try:
            return embedded_passages(self.embedder, self.model, [row.content for row in rows])
        except InvalidInputError:
            raise ConfigurationError(
                "NEARFAR_EMBEDDING_MODEL",
                "`none` cannot embed the stored memories",
                "name a model, or write them with your own vectors to an empty database",
            ) from None


def _length(row: Memory) -> int:
    return len(row.content)
