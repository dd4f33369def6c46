"""The order in which a file's memories are stored, and the faults that only the whole file shows."""

from array import array
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from app.domain import moments
from app.domain.faults import quoted
from app.service.transfer.options import Notes, at_line
from app.service.transfer.reading.records import Checked
from app.service.transfer.staged import ROW
from app.store.reader import Reader

Integers = NDArray[np.int64]

_UNDATED = np.iinfo(np.int64).min
# The dialogue of a record that is not a turn of any. A hash is made odd, so that it is never this.
_NO_DIALOGUE = 0
# The values of a record with no id of its own, which may repeat and is then a memory each time.
_NO_VALUES = 0
_COLUMNS = ("offset", "size", "time", "line", "record", "dialogue", "id", "values")


@dataclass(slots=True)
class Found:
    """One namespace's records: `_COLUMNS` for each, with text as hashes to keep them small."""

    columns: "array[int]" = field(default_factory=lambda: array("q"))
    all_exported: bool = True
    # For each id that is superseded: by which id, on which line.
    links: dict[str, tuple[str, int]] = field(default_factory=dict)
    # Hashes of the ids of records that were skipped because they have expired.
    expired: set[int] = field(default_factory=set)

    def add(self, checked: Checked, line: int, number: int, offset: int, size: int) -> None:
        """`number` counts the file's records; `offset` and `size` say where it is staged."""
        record = checked.record
        self.all_exported &= record.vector_supplied is not None and record.timestamp is not None
        time = _UNDATED if record.timestamp is None else record.timestamp
        is_turn = record.conversation is not None or record.speaker is not None
        dialogue = hash((record.conversation,)) | 1 if is_turn else _NO_DIALOGUE
        said = (record.content, record.timestamp, record.metadata, record.conversation, record.speaker)
        flags = (record.kind, record.pinned, record.supersedes, record.superseded_by, record.expires_at)
        values = hash((said, flags)) | 1 if record.id else _NO_VALUES
        self.columns.extend((offset, size, time, line, number, dialogue, hash(checked.id), values))

    def table(self) -> NDArray[np.void]:
        return np.frombuffer(self.columns, [(column, np.int64) for column in _COLUMNS])


def in_order(found: Found, undated: int, now: int, notes: Notes) -> tuple[NDArray[np.void], Integers]:
    """The `ROW`s to store, oldest first, and their ids' hashes. A record that repeats another is left out."""
    table = found.table()
    repeats = _repeats(table)
    wanted = (repeats == 0) | (table["values"] == _NO_VALUES)
    if not wanted.all():
        table, repeats = table[wanted], repeats[wanted]
    if found.all_exported:
        order, times = np.arange(len(table)), table["time"]
    else:
        order, times = _oldest_first(table["time"], table["dialogue"], table["record"], undated)
        lacking, lines = table["time"][order] == _UNDATED, table["line"][order]
        for which, remark in (
            (lacking & (times == now), "has no time, so it counts as new; the option `undated` gives it one"),
            (lacking & (times != undated), "has no time, and took that of the turn beside it"),
        ):
            if which.any():
                notes.add(int(lines[which].min()), remark, int(which.sum()))
    rows = np.empty(len(order), ROW)
    rows["offset"], rows["size"] = table["offset"][order], table["size"][order]
    rows["repeat"], rows["time"] = repeats[order], times
    return rows, table["id"][order]


def check_links(reader: Reader, namespace: str, found: Found, ids: Integers, now: int) -> dict[str, str]:
    """Refuses a `supersedes` that could not be stored. `ids` are hashes, in the order of storing.

    Gives the successor of each memory that was deleted while that successor stayed.
    """
    if not found.links:
        return {}
    linked = list({id_ for target, (source, _) in found.links.items() for id_ in (target, source)})
    places = {int(ids[at]): at for at in np.flatnonzero(np.isin(ids, list(map(hash, linked))))}
    head = reader.head(namespace)
    rows = reader.links(head, "id", linked) if head else []
    stored = {row.id: row for row in rows if (row.expires_at or moments.LATEST) > now}
    successors = {}
    for target, (source, line) in found.links.items():
        is_older = hash(target) in found.expired or places.get(hash(target), len(ids)) < places[hash(source)]
        if target == source or not (is_older or target in stored):
            raise at_line(
                line,
                f"supersedes: {quoted(target)} is neither stored nor an older memory of the file; "
                "name one that is, or leave the field out",
            )
        if target in stored and (other := stored[target].superseded_by) and other != source:
            raise at_line(
                line,
                f"supersedes: {quoted(target)} is already superseded by {quoted(other)}; "
                "name that memory instead",
            )
        if target not in stored and source in stored:
            successors[target] = source
    return successors


def _repeats(table: NDArray[np.void]) -> Integers:
    """For each row, how many before it have its id. Refuses an id that is given to different memories."""
    by_id = np.argsort(table["id"], kind="stable")
    ids, values = table["id"][by_id], table["values"][by_id]
    first = np.searchsorted(ids, ids)
    if len(clashes := np.flatnonzero(values != values[first])):
        lines = table["line"][by_id]
        clash = clashes[lines[clashes].argmin()]
        raise at_line(
            lines[clash],
            f"id: line {lines[first[clash]]} gives the same id to another memory; "
            "make the ids differ, or rename the field so that it goes into metadata",
        )
    repeats = np.empty(len(table), np.int64)
    repeats[by_id] = np.arange(len(table)) - first
    return repeats


def _is_newest_first(times: Integers, dialogues: Integers) -> bool:
    """Steps within a dialogue decide: a list of chats may have the latest first but its turns in order."""
    dated = times != _UNDATED
    steps, within = np.sign(np.diff(times[dated])), np.diff(dialogues[dated]) == 0
    return bool((steps[within].sum() or steps.sum()) < 0)


def _oldest_first(
    times: Integers, dialogues: Integers, records: Integers, default: int
) -> tuple[Integers, Integers]:
    """The order to store a file in, and each memory's time in that order.

    `records` numbers the file's records: the messages inside one keep their order even in a newest-first
    file. An undated turn takes the time of the turn before it, else after it; anything else, `default`.
    """
    order = np.argsort(-records if _is_newest_first(times, dialogues) else records, kind="stable")
    times, dialogues = times[order], dialogues[order]
    for direction in (1, -1):
        _fill_forward(times[::direction], dialogues[::direction])
    times[times == _UNDATED] = default
    by_time = np.argsort(times, kind="stable")
    return order[by_time], times[by_time]


def _fill_forward(times: Integers, dialogues: Integers) -> None:
    source = np.maximum.accumulate(np.where(times != _UNDATED, np.arange(len(times)), 0))
    fill = (times == _UNDATED) & (dialogues != _NO_DIALOGUE) & (dialogues[source] == dialogues)
    times[fill] = times[source[fill]]
