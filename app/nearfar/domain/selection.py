"""Which rows a call is about: the filter language, and the request fields that filter too."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema

from nearfar.domain import moments
from nearfar.domain.faults import did_you_mean, quoted
from nearfar.domain.fields import OBJECT_SCHEMA, Kind, LocalTime, Name, ZoneName, json_object_text
from nearfar.domain.memory import Input
from nearfar.domain.namespace import Head
from nearfar.errors import BadValueError, InvalidInputError

_ORDERINGS = ("$gt", "$gte", "$lt", "$lte")
_OPERATORS = ("$eq", "$ne", *_ORDERINGS, "$in", "$nin", "$contains", "$exists", "$not")


@dataclass(frozen=True, slots=True)
class Condition:
    """A positive test of one path: `$in`, an ordering, `$contains` or `$exists`. Equality is `$in`.

    `$holds`, which callers cannot write, is `$in` for the elements of an array.
    """

    path: str
    operator: str
    value: Any = None


@dataclass(frozen=True, slots=True)
class Combined:
    """`$not` has one part. `$ne`, `$nin` and `$exists: false` are `$not` around a condition."""

    operator: Literal["$and", "$or", "$not"]
    parts: tuple["Filter", ...]


Filter = Condition | Combined


def conditions(node: Filter) -> Iterator[Condition]:
    if isinstance(node, Condition):
        yield node
    else:
        for part in node.parts:
            yield from conditions(part)


def parse_filter(value: object) -> Filter | None:
    """None for `{}`, which keeps every row."""
    json_object_text(value)
    return _clause(value) if value else None


def parse_filter_text(text: str) -> Filter | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise BadValueError(None, 'should be a JSON object, such as {"topic": "tax"}', None) from None
    return parse_filter(value)


def _clause(clause: object) -> Filter:
    if not isinstance(clause, dict) or not clause:
        raise BadValueError(
            None, "each part of $and, $or and $not should be an object with at least one condition", None
        )
    return Combined("$and", tuple(_entry(key, value) for key, value in clause.items()))


def _entry(key: str, value: Any) -> Filter:
    if key == "$not":
        return _negated(_clause(value))
    if key in ("$and", "$or"):
        if not isinstance(value, list) or not value:
            raise BadValueError(None, f"{key} should be an array of at least one filter", None)
        return Combined("$and" if key == "$and" else "$or", tuple(map(_clause, value)))
    if key.startswith("$"):
        raise BadValueError(
            None, f"{quoted(key)} cannot stand here", "use a metadata path, $and, $or or $not"
        )
    if not isinstance(value, dict):
        return Condition(key, "$in", [value])
    if not value:
        raise BadValueError(None, f"{quoted(key)} has no operator", "give a value, or one such as $eq")
    return Combined("$and", tuple(_test(key, operator, operand) for operator, operand in value.items()))


def _test(path: str, operator: str, operand: Any) -> Filter:
    where = f"{operator} on {quoted(path)}"
    match operator:
        case "$eq" | "$ne":
            equal = Condition(path, "$in", [operand])
            return equal if operator == "$eq" else _negated(equal)
        case "$in" | "$nin":
            if not isinstance(operand, list):
                raise BadValueError(None, f"{where} should be an array of values", None)
            among = Condition(path, "$in", operand)
            return among if operator == "$in" else _negated(among)
        case "$exists":
            if not isinstance(operand, bool):
                raise BadValueError(None, f"{where} should be true or false", None)
            return Condition(path, operator) if operand else _negated(Condition(path, operator))
        case "$not":
            return _negated(_entry(path, operand))
        case "$contains":
            return Condition(path, operator, operand)
        case _ if operator in _ORDERINGS:
            if isinstance(operand, bool) or not isinstance(operand, int | float | str):
                raise BadValueError(None, f"{where} should be a number or a string", None)
            return Condition(path, operator, operand)
    if operator.startswith("$"):
        raise BadValueError(
            None, f"{quoted(operator)} is not an operator", did_you_mean(operator, _OPERATORS)
        )
    raise BadValueError(
        None, f"{quoted(operator)} is not an operator", f"for a nested key use {quoted(f'{path}.{operator}')}"
    )


def _negated(node: Filter) -> Filter:
    return Combined("$not", (node,))


def _empty_test(node: Filter, negated: bool = False) -> Condition | None:
    """One whose empty operand lets everything through."""
    if isinstance(node, Combined):
        found = (_empty_test(part, negated != (node.operator == "$not")) for part in node.parts)
        return next(filter(None, found), None)
    widening = ("$in", "$lt", "$lte") if negated else ("$contains", "$gt", "$gte")
    return (
        node if node.value == ([] if node.operator == "$in" else "") and node.operator in widening else None
    )


# `PlainValidator` would put the parsed form's classes into the OpenAPI document.
_PARSED = GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(parse_filter))


class Selection(Input):
    """It means the same in a recall, a listing and a delete."""

    filter: Annotated[Filter | None, _PARSED, OBJECT_SCHEMA] | None = Field(
        None, description="Conditions on `metadata`."
    )
    since: LocalTime | None = Field(None, description="The earliest `timestamp`, inclusive.")
    until: LocalTime | None = Field(None, description="The latest `timestamp`; a date means all of that day.")
    timezone: ZoneName | None = Field(None, description="Whose days are meant; else the namespace's.")
    # Never empty: a caller's unset variable would select, or delete, every row that has none.
    conversation: Name | None = None
    speaker: Name | None = None
    kind: Kind | None = None

    def paths(self) -> set[str]:
        return {condition.path for condition in conditions(self.filter)} if self.filter else set()

    def narrows(self) -> bool:
        fields = (self.filter, self.since, self.until, self.conversation, self.speaker, self.kind)
        return fields.count(None) < len(fields)

    def moment(self, local: date, namespace_zone: str | None = None, *, last: bool = False) -> int:
        """The namespace's zone counts only for days: a time with no offset is UTC, as it is in a write."""
        name = self.timezone or (None if isinstance(local, datetime) else namespace_zone)
        return moments.place(local, moments.zone_named(name) if name else UTC, last=last)

    def within(self, head: Head) -> Self:
        """With its bare dates read as that namespace's days."""
        bounds = {
            name: moments.to_datetime(self.moment(local, head.settings.timezone, last=name == "until"))
            for name in ("since", "until")
            if (local := getattr(self, name)) is not None
        }
        return self.model_copy(update=bounds) if bounds else self

    def require_no_gaps(self) -> None:
        """For a delete, where a caller's unset variable must not stand for "any"."""
        for name in sorted(self.model_fields_set):
            if getattr(self, name) is None:
                raise InvalidInputError(
                    name, "is null or empty, which could widen the delete", "give it a value or leave it out"
                )
        if self.filter and (test := _empty_test(self.filter)):
            raise InvalidInputError(
                "filter",
                f"the test of {quoted(test.path)} is empty, which would widen the delete",
                "give it a value or leave it out",
            )
