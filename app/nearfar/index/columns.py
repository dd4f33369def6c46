"""The values at the metadata paths that filters use. A column is made on first use; writes keep it up."""

import json
import math
import operator
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfar.domain.fields import MAX_JSON_DEPTH
from nearfar.domain.listed import NO_SLOTS, Mask, Slots
from nearfar.domain.selection import Condition
from nearfar.index.arrays import with_room

Codes = NDArray[np.int32]

_ABSENT = 0
_ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
# Past this, float64 cannot tell neighbouring integers apart.
_EXACT_FLOATS = 2**53
_BYTES_A_VALUE = 130
# Searching this many characters costs about as much as testing one more string.
_CHARACTERS_A_TEST = 100
_KEPT_STRING_TESTS = 16
_KEPT_COLUMNS = 256
# A path that fewer than one row in this many holds is kept as a list of those rows.
_RARE = 16


def _key(value: Any) -> Hashable:
    """Equal exactly when the JSON values are: 1 is 1.0, but it is not true."""
    if type(value) in (str, int, float):
        return value  # type: ignore[no-any-return]
    if isinstance(value, bool):
        return ("boolean", value)
    if isinstance(value, list):
        return ("array", tuple(map(_key, value)))
    if isinstance(value, dict):
        return ("object", frozenset((name, _key(item)) for name, item in value.items()))
    return None


def _as_float(number: float) -> float:
    return float(number) if abs(number) < 1e308 else math.inf if number > 0 else -math.inf


class Column:
    """One path's values. Each distinct value has a code, so a condition is decided once for each value."""

    def __init__(self) -> None:
        # While the path is rare, the codes are those of these slots. After that there is one for every slot.
        self._holders: Slots | None = NO_SLOTS
        self._codes: Codes = np.empty(0, np.int32)
        self._code_of: dict[Hashable, int] = {}
        self._values: list[Any] = [None]
        # By code; NaN, which no ordering matches, where the value is not a number.
        self._numbers = np.full(1, np.nan)
        self._strings: list[str] = []
        self._characters = 0
        self._string_codes: Slots = NO_SLOTS
        self._recent_tests: dict[tuple[Callable[[str, str], bool], str], Mask] = {}
        self._arrays_holding: dict[Hashable, list[int]] = {}
        self._value_bytes = 0

    @property
    def nbytes(self) -> int:
        return self._codes.nbytes + self._value_bytes + (0 if self._holders is None else self._holders.nbytes)

    def code(self, value: Any) -> int:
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
            self._characters += len(value)
        elif isinstance(value, list):
            self._value_bytes += _BYTES_A_VALUE // 2 * len(value)
            for element in value:
                self._arrays_holding.setdefault(_key(element), []).append(code)
        return code

    def put(self, written: Slots, holders: Slots, codes: Codes, count: int) -> None:
        """Of the `written` slots, `holders` now have these codes and the others lack the path."""
        if self._holders is None:
            self._codes = with_room(self._codes, count)
            self._codes[written] = _ABSENT
            self._codes[holders] = codes
            return
        if len(self._holders):
            kept = ~np.isin(self._holders, written)
            holders = np.concatenate((self._holders[kept], holders))
            codes = np.concatenate((self._codes[kept], codes))
        self._holders, self._codes = holders, codes
        if len(holders) * _RARE > count:
            self._holders, self._codes = None, self._by_slot(codes, count)

    def string_tests(self, condition: Condition) -> int:
        """What deciding it costs: `$contains` and the orderings test the distinct strings one by one."""
        if not isinstance(condition.value, str):
            return 0
        searched = self._characters if condition.operator == "$contains" else 0
        return len(self._strings) + searched // _CHARACTERS_A_TEST

    def mask(self, condition: Condition, count: int) -> Mask:
        if self._holders is None:
            return self._passing(condition, self._codes[:count])
        return self._by_slot(self._passing(condition, self._codes), count)

    def _by_slot(self, of_holders: NDArray[Any], count: int) -> NDArray[Any]:
        spread = np.zeros(count, of_holders.dtype)
        spread[self._holders] = of_holders
        return spread

    def _passing(self, condition: Condition, codes: Codes) -> Mask:
        value = condition.value
        if condition.operator == "$exists":
            return codes != _ABSENT  # type: ignore[no-any-return]
        matching = np.zeros(len(self._values), np.bool_)
        if condition.operator == "$in":
            wanted = [code for key in map(_key, value) if (code := self._code_of.get(key)) is not None]
            if len(wanted) == 1:
                return codes == wanted[0]  # type: ignore[no-any-return]
            matching[wanted] = True
        elif condition.operator == "$holds":
            for key in set(map(_key, value)):
                matching[self._arrays_holding.get(key, [])] = True
        elif condition.operator == "$contains":
            matching[self._arrays_holding.get(_key(value), [])] = True
            if isinstance(value, str):
                self._test_strings(operator.contains, value, matching)
        elif isinstance(value, str):
            self._test_strings(_ORDERINGS[condition.operator], value, matching)
        else:
            matching = self._compare_numbers(_ORDERINGS[condition.operator], value)
        return matching.take(codes)

    def _test_strings(self, test: Callable[[str, str], bool], operand: str, matching: Mask) -> None:
        """Strings are tested one by one, so recent tests are kept and run only on strings that are new."""
        known = self._recent_tests.get((test, operand), np.empty(0, np.bool_))
        if len(known) < len(self._strings):
            fresh = map(test, self._strings[len(known) :], repeat(operand))
            known = np.concatenate((known, np.fromiter(fresh, np.bool_)))
            recent = list(self._recent_tests.items())[1 - _KEPT_STRING_TESTS :]
            self._recent_tests = dict([*recent, ((test, operand), known)])
        matching[self._string_codes[: len(known)]] = known

    def _compare_numbers(self, compare: Callable[[Any, Any], Any], bound: float) -> Mask:
        numbers = self._numbers[: len(self._values)]
        matching: Mask = compare(numbers, _as_float(bound))
        if abs(bound) >= _EXACT_FLOATS:
            for code in (numbers == _as_float(bound)).nonzero()[0].tolist():
                matching[code] = compare(self._values[code], bound)
        return matching


@dataclass(slots=True)
class _Step:
    """Paths as a tree of keys, so that reading a row costs what it holds, however many paths there are."""

    column: Column | None = None
    below: dict[str, "_Step"] = field(default_factory=dict)

    def find(self, metadata: dict[str, Any], found: dict[Column, Any], nested: bool = False) -> None:
        below = self.below
        for key in below if len(below) < len(metadata) else metadata:
            if key not in below or key not in metadata:
                continue
            step, value = below[key], metadata[key]
            # A key that itself holds dots counts only when there is no such nesting.
            if step.column is not None and (nested or step.column not in found):
                found[step.column] = value
            if step.below and isinstance(value, dict):
                step.find(value, found, nested=True)


# For each column: pairs of a row's place among those read, and its code, end to end.
Encoded = dict[Column, "array[int]"]


class Columns:
    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._keep({path: Column() for path in paths})

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.by_path.values())

    def write(self, slots: Slots, metadata: Sequence[str], count: int) -> None:
        """These rows are new or edited, and there are `count` in all."""
        if len(self.by_path) > _KEPT_COLUMNS:
            self._keep(self._latest())
        if self.by_path:
            self.put(self.encode([metadata]), slots, count)

    def encode(self, pages: Iterable[Sequence[str]]) -> Encoded:
        encoded: Encoded = defaultdict(lambda: array("i"))
        rows = (row for texts in pages for row in json.loads(f"[{','.join(texts)}]"))
        for place, metadata in enumerate(rows):
            found: dict[Column, Any] = {}
            self._tree.find(metadata, found)
            for column, value in found.items():
                encoded[column].extend((place, column.code(value)))
        return encoded

    def put(self, encoded: Encoded, slots: Slots, count: int) -> None:
        """`slots` has each encoded row's. In fresh columns it may be -1, for a row that the index lacks."""
        for column in self.by_path.values():
            places, codes = np.frombuffer(encoded.get(column, b""), np.int32).reshape(-1, 2).T
            holders = slots[places]
            column.put(slots, holders[holders >= 0], codes[holders >= 0], count)

    def add(self, fresh: "Columns", needed: Set[str]) -> None:
        in_use = {path: column for path, column in self.by_path.items() if path in needed}
        self._keep(self._latest() | in_use | fresh.by_path)

    def _latest(self) -> dict[str, Column]:
        return dict(list(self.by_path.items())[-_KEPT_COLUMNS:])

    def _keep(self, by_path: dict[str, Column]) -> None:
        self.by_path, self._tree = by_path, _Step()
        for path, column in by_path.items():
            # Metadata holds nothing deeper, so the rest of a longer path may stay in one piece.
            for keys in ([path], path.split(".", MAX_JSON_DEPTH)):
                step = self._tree
                for key in keys:
                    step = step.below.setdefault(key, _Step())
                step.column = column
