"""Filters as masks over slots. A metadata path gets a column on first use, which writes then keep up."""

import json
import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.domain.listed import Mask, Slots
from app.domain.selection import MAX_TEXT_CONDITIONS, Condition, Filter, Selection
from app.index.analysis import label_hash
from app.index.arrays import with_room
from app.index.rows import Rows

_ABSENT = object()
_ABSENT_CODE = 0
_ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
# Past this, float64 cannot tell neighbouring integers apart.
_EXACT_FLOATS = 2**53
_BYTES_A_VALUE = 130


def _key(value: Any) -> Hashable:
    """Equal exactly when the JSON values are: 1 is 1.0, but it is not true."""
    if isinstance(value, bool):
        return ("boolean", value)
    if isinstance(value, list):
        return ("array", tuple(map(_key, value)))
    if isinstance(value, dict):
        return ("object", frozenset((name, _key(item)) for name, item in value.items()))
    return value  # type: ignore[no-any-return]


def _at(metadata: dict[str, Any], path: str, steps: list[str]) -> Any:
    """A key that itself holds dots counts when there is no such nesting."""
    value: Any = metadata
    for step in steps:
        if not isinstance(value, dict) or step not in value:
            return metadata.get(path, _ABSENT)
        value = value[step]
    return value


def _as_float(number: float) -> float:
    return float(number) if abs(number) < 1e308 else math.inf if number > 0 else -math.inf


class Column:
    """One path's values. Each distinct value has a code, so a condition is decided once for each value."""

    def __init__(self, path: str) -> None:
        self._path, self._steps = path, path.split(".")
        self.codes: NDArray[np.int32] = np.empty(0, np.int32)
        self._code_of: dict[Hashable, int] = {_ABSENT: _ABSENT_CODE}
        self._values: list[Any] = [_ABSENT]
        # By code; NaN, which no ordering matches, where the value is not a number.
        self._numbers = np.full(1, np.nan)
        self._strings: list[str] = []
        self._string_codes: Slots = np.empty(0, np.intp)
        self._string_tests: dict[tuple[Callable[[str, str], bool], str], Mask] = {}
        self._arrays_holding: dict[Hashable, list[int]] = {}
        self._value_bytes = 0

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self._value_bytes

    def encode(self, metadata: Sequence[dict[str, Any]]) -> NDArray[np.int32]:
        return np.array([self._code(_at(each, self._path, self._steps)) for each in metadata], np.int32)

    def _code(self, value: Any) -> int:
        key = _key(value)
        if (code := self._code_of.get(key)) is not None:
            return code
        code = self._code_of[key] = len(self._values)
        self._values.append(key)
        self._numbers = with_room(self._numbers, code + 1)
        self._numbers[code] = _as_float(value) if type(value) in (int, float) else np.nan
        self._value_bytes += _BYTES_A_VALUE + len(str(value))
        if isinstance(value, str):
            self._string_codes = with_room(self._string_codes, len(self._strings) + 1)
            self._string_codes[len(self._strings)] = code
            self._strings.append(value)
        elif isinstance(value, list):
            for element in value:
                self._arrays_holding.setdefault(_key(element), []).append(code)
        return code

    def mask(self, condition: Condition, count: int) -> Mask:
        codes, value = self.codes[:count], condition.value
        if condition.operator == "$exists":
            return codes != _ABSENT_CODE  # type: ignore[no-any-return]
        matching = np.zeros(len(self._values), np.bool_)
        if condition.operator == "$in":
            wanted = [code for key in map(_key, value) if (code := self._code_of.get(key)) is not None]
            if len(wanted) == 1:
                return codes == wanted[0]  # type: ignore[no-any-return]
            matching[wanted] = True
        elif condition.operator == "$contains":
            matching[self._arrays_holding.get(_key(value), [])] = True
            if isinstance(value, str):
                matching[self._string_codes[: len(self._strings)]] = self._strings_passing(
                    operator.contains, value
                )
        elif isinstance(value, str):
            matching[self._string_codes[: len(self._strings)]] = self._strings_passing(
                _ORDERINGS[condition.operator], value
            )
        else:
            matching = self._compare_numbers(_ORDERINGS[condition.operator], value)
        return matching.take(codes)

    def _strings_passing(self, test: Callable[[str, str], bool], operand: str) -> Mask:
        """Strings are tested one by one, so recent tests are kept and run only on strings that are new."""
        known = self._string_tests.get((test, operand), np.empty(0, np.bool_))
        if len(known) < len(self._strings):
            fresh = map(test, self._strings[len(known) :], repeat(operand))
            known = np.concatenate((known, np.fromiter(fresh, np.bool_)))
            recent = list(self._string_tests.items())[1 - MAX_TEXT_CONDITIONS :]
            self._string_tests = dict([*recent, ((test, operand), known)])
        return known

    def _compare_numbers(self, compare: Callable[[Any, Any], Any], bound: float) -> Mask:
        numbers = self._numbers[: len(self._values)]
        matching: Mask = compare(numbers, _as_float(bound))
        if abs(bound) >= _EXACT_FLOATS:
            for code in (numbers == _as_float(bound)).nonzero()[0].tolist():
                matching[code] = compare(self._values[code], bound)
        return matching


def parse_metadata(texts: Sequence[str]) -> list[dict[str, Any]]:
    return json.loads(f"[{','.join(texts)}]")  # type: ignore[no-any-return]


def set_values(columns: Mapping[str, Column], slots: Slots, metadata: Sequence[str], count: int) -> None:
    if not columns:
        return
    parsed = parse_metadata(metadata)
    for column in columns.values():
        column.codes = with_room(column.codes, count)
        column.codes[slots] = column.encode(parsed)


def selected(selection: Selection, rows: Rows, columns: Mapping[str, Column]) -> Mask:
    """A fresh mask of the live rows that pass."""
    count = rows.count
    mask = rows.alive[:count].copy()
    if selection.filter is not None:
        mask &= _passing(selection.filter, columns, count)
    if selection.since is not None:
        mask &= rows.timestamp[:count] >= selection.since
    if selection.until is not None:
        mask &= rows.timestamp[:count] <= selection.until
    if selection.conversation is not None:
        mask &= rows.conversation[:count] == label_hash(selection.conversation)
    if selection.speaker is not None:
        mask &= rows.speaker[:count] == label_hash(selection.speaker)
    if selection.kind is not None:
        mask &= rows.episode[:count] == (selection.kind == "episode")
    return mask


def _passing(node: Filter, columns: Mapping[str, Column], count: int) -> Mask:
    if isinstance(node, Condition):
        return columns[node.path].mask(node, count)
    parts = (_passing(part, columns, count) for part in node.parts)
    mask = next(parts)
    for part in parts:
        mask = mask & part if node.operator == "$and" else mask | part
    return ~mask if node.operator == "$not" else mask
