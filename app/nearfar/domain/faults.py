"""Parsing and validating, with each failure put as a field, a cause and a fix."""

import difflib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar, get_args

import pydantic_core
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from nearfar.errors import BadValueError, InvalidInputError, MalformedError

_MOST_REPORTED = 5
NAMES_SHOWN = 5
Model = TypeVar("Model", bound=BaseModel)


def quoted(text: str, most: int = 80) -> str:
    """A caller's string, short and safe to encode in a message."""
    return repr(text if len(text) <= most else text[:most] + "…")


def some_of(names: list[str], most: int = NAMES_SHOWN) -> str:
    return ", ".join(map(quoted, names[:most])) + ", …" * (len(names) > most)


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "remove it") -> str:
    close = difflib.get_close_matches(name[:80], list(known), n=1)
    return f"did you mean {close[0]}?" if close else otherwise


def field_path(location: Sequence[int | str]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{quoted(step)[1:-1]}" for step in location)
    return "".join(steps).removeprefix(".") or "body"


def explained(
    error: ValidationError,
    *,
    name: Callable[[Sequence[int | str]], str] | None = None,
    model: type[BaseModel] | None = None,
) -> InvalidInputError:
    """The first few faults. It never repeats a value, which may be private.

    For a misspelt field it suggests one of those that `model` has at that place.
    """
    found, faults = error.errors(include_url=False, include_input=False), []
    for each in found[:_MOST_REPORTED]:
        fault = InvalidInputError((name or field_path)(each["loc"]), *_cause_and_fix(each, model))
        match each["loc"]:
            case ("memories", int(index), *within) if name is None:
                fault.index, fault.field = index, field_path(within) if within else None
        faults.append(fault)
    if len(found) > _MOST_REPORTED:
        faults.append(InvalidInputError(None, f"and {len(found) - _MOST_REPORTED} more", None))
    faults[0].others = faults[1:]
    return faults[0]


def _cause_and_fix(fault: ErrorDetails, model: type[BaseModel] | None) -> tuple[str, str | None]:
    match fault["type"]:
        case "extra_forbidden":
            *parents, sent = fault["loc"]
            known = list(_fields_at(model, parents))
            otherwise = f"remove it, or use one of {', '.join(known)}" if known else "remove it"
            return "is not a known field", did_you_mean(str(sent), known, otherwise)
        case "string_too_long":
            return f"is over the limit of {fault['ctx']['max_length']:,} characters", "shorten it"
        case "too_long":
            return f"is over the limit of {fault['ctx']['max_length']:,} items", "send fewer at a time"
        case "string_too_short" | "too_short" if fault["ctx"]["min_length"] == 1:
            return "is empty", "give it a value"
        case "missing":
            return "is required", "add it"
        case "string_unicode":
            return "holds half a surrogate pair", "send whole Unicode characters"
        case "model_type" | "dict_type":
            return "should be a JSON object", None
        case "value_error":
            raised = fault["ctx"]["error"]
            return (raised.cause, raised.fix) if isinstance(raised, BadValueError) else (str(raised), None)
        case _:
            return fault["msg"].removeprefix("Input "), None


def _fields_at(shape: object, location: Sequence[int | str]) -> Iterator[str]:
    """The names of the fields of the model at `location` within `shape`, through lists and unions."""
    if not (isinstance(shape, type) and issubclass(shape, BaseModel)):
        for inner in get_args(shape):
            yield from _fields_at(inner, location)
    elif not (names := [step for step in location if isinstance(step, str)]):
        yield from shape.model_fields
    elif names[0] in shape.model_fields:
        yield from _fields_at(shape.model_fields[names[0]].annotation, names[1:])


def parse(model: type[Model], body: bytes) -> Model:
    try:
        value = pydantic_core.from_json(body, cache_strings="keys")
    except ValueError:
        # The slower parser reads half a surrogate pair, so that validation can name the field that holds it.
        try:
            value = json.loads(body)
        except (ValueError, RecursionError) as error:
            cause = (
                error if isinstance(error, json.JSONDecodeError) else "it is not UTF-8, or nested too deeply"
            )
            raise MalformedError("body", f"is not valid JSON ({cause})", "send one JSON object") from None
    return validate(model, value, strict=True)


def validate(model: type[Model], value: object, *, strict: bool) -> Model:
    try:
        return model.model_validate(value, strict=strict)
    except ValidationError as error:
        raise explained(error, model=model) from None
