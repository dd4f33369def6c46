"""Selections as masks over slots."""

from nearfar.domain.listed import Mask
from nearfar.domain.selection import Condition, Filter, Selection, conditions
from nearfar.errors import InvalidInputError
from nearfar.index.columns import Columns
from nearfar.index.rows import Rows, label_hash
from nearfar.limits.jobs import checkpoint

# This many take a few seconds.
MAX_STRING_TESTS = 50_000_000


def selected(selection: Selection, rows: Rows, columns: Columns) -> Mask:
    """A fresh mask of the live rows that pass. `Selection.within` gives it a namespace's days."""
    count = rows.count
    mask = rows.alive[:count].copy()
    if selection.filter is not None:
        _require_few_string_tests(selection.filter, columns)
        mask &= _passing(selection.filter, columns, count)
    if selection.since is not None:
        mask &= rows.timestamp[:count] >= selection.moment(selection.since)
    if selection.until is not None:
        mask &= rows.timestamp[:count] <= selection.moment(selection.until, last=True)
    if selection.conversation is not None:
        mask &= rows.conversation[:count] == label_hash(selection.conversation)
    if selection.speaker is not None:
        mask &= rows.speaker[:count] == label_hash(selection.speaker)
    if selection.kind is not None:
        mask &= rows.episode[:count] == (selection.kind == "episode")
    return mask


def _require_few_string_tests(node: Filter, columns: Columns) -> None:
    tests = sum(columns.by_path[each.path].string_tests(each) for each in conditions(node))
    if tests > MAX_STRING_TESTS:
        raise InvalidInputError(
            "filter",
            f"its $contains and orderings would cost as much as testing {tests:,} strings",
            f"the limit is {MAX_STRING_TESTS:,}, so use fewer of them",
        )


def _passing(node: Filter, columns: Columns, count: int) -> Mask:
    if isinstance(node, Condition):
        checkpoint()
        return columns.by_path[node.path].mask(node, count)
    parts = (_passing(part, columns, count) for part in node.parts)
    mask = next(parts)
    for part in parts:
        if node.operator == "$and":
            mask &= part
        else:
            mask |= part
    return ~mask if node.operator == "$not" else mask
