"""Validation failures, put into sentences that name the field, the cause and the fix."""

import difflib
from collections.abc import Callable, Iterable, Sequence

from pydantic import ValidationError
from pydantic_core import ErrorDetails

_MOST_REPORTED = 5
_JSON_TYPES = {"model_type": "should be a JSON object", "dict_type": "should be a JSON object"}


def quoted(text: str, most: int = 80) -> str:
    """A caller's string, short and safe to encode in a message."""
    return repr(text if len(text) <= most else text[:most] + "…")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:80], list(known), n=1)
    return f"did you mean {close[0]}?" if close else "remove it"


def field_path(location: Sequence[int | str]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{quoted(step)[1:-1]}" for step in location)
    return "".join(steps).removeprefix(".") or "body"


def describe(
    error: ValidationError,
    *,
    name: Callable[[Sequence[int | str]], str] = field_path,
    known: Iterable[str] = (),
) -> str:
    """One line for the first few faults. It never repeats a value, which may be private."""
    faults = error.errors(include_url=False, include_input=False)
    lines = [f"{name(fault['loc'])}: {_cause(fault, known)}" for fault in faults[:_MOST_REPORTED]]
    if len(faults) > _MOST_REPORTED:
        lines.append(f"and {len(faults) - _MOST_REPORTED} more")
    return "; ".join(lines)


def _cause(fault: ErrorDetails, known: Iterable[str]) -> str:
    match fault["type"]:
        case "extra_forbidden":
            return f"is not a known field; {did_you_mean(str(fault['loc'][-1]), known)}"
        case "missing":
            return "is required; add it"
        case "string_unicode":
            return "holds half a surrogate pair; send whole Unicode characters"
        case kind:
            return _JSON_TYPES.get(kind) or fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
