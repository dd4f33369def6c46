"""Where imported memories go in time. Arithmetic only."""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

UNDATED = np.iinfo(np.int64).min
# The dialogue of a record that is not a turn of any.
NO_DIALOGUE = 0


def is_newest_first(times: Integers, dialogues: Integers) -> bool:
    """Steps within a dialogue decide: a list of chats may have the latest first but its turns in order."""
    dated = times != UNDATED
    steps, within = np.sign(np.diff(times[dated])), np.diff(dialogues[dated]) == 0
    return bool((steps[within].sum() or steps.sum()) < 0)


def oldest_first(
    times: Integers, dialogues: Integers, records: Integers, default: int
) -> tuple[Integers, Integers]:
    """The order to store a file in, and each memory's time in that order.

    `records` numbers the file's records: the messages inside one keep their order even in a newest-first
    file. An undated turn takes the time of the turn before it, else after it; anything else, `default`.
    """
    order = np.argsort(-records if is_newest_first(times, dialogues) else records, kind="stable")
    times, dialogues = times[order], dialogues[order]
    for direction in (1, -1):
        _fill_forward(times[::direction], dialogues[::direction])
    times[times == UNDATED] = default
    by_time = np.argsort(times, kind="stable")
    return order[by_time], times[by_time]


def _fill_forward(times: Integers, dialogues: Integers) -> None:
    source = np.maximum.accumulate(np.where(times != UNDATED, np.arange(len(times)), 0))
    fill = (times == UNDATED) & (dialogues != NO_DIALOGUE) & (dialogues[source] == dialogues)
    times[fill] = times[source[fill]]


def merged(times: Integers, imported: Integers, corrected: Integers) -> Integers:
    """A namespace's rows, by index, with the `imported` ones laid among the rest by time.

    Both keep their own order. Where that is not the order of their times, an imported row counts as no
    newer than any after it, and another as no older than any before it: doubt never costs a row that was
    already there its place in the window. Ties put the imported row last.
    """
    # A corrected memory became the newest when it was rewritten, whatever its timestamp says.
    times = times.copy()
    times[corrected] = np.maximum.accumulate(times)[corrected] + 1
    others = np.setdiff1d(np.arange(len(times)), imported, assume_unique=True)
    other_times = np.maximum.accumulate(times[others])
    # What was written after the last imported row stays there.
    other_times[others > imported.max()] = np.iinfo(np.int64).max
    imported_times = np.minimum.accumulate(times[imported][::-1])[::-1]
    by_time = np.argsort(np.concatenate([other_times, imported_times]), kind="stable")
    return np.concatenate([others, imported])[by_time]
