"""From JSON to a validated model. Bulk workers import this, so it does without the web framework."""

import json
from typing import TypeVar

import pydantic_core
from pydantic import BaseModel, ValidationError

from nearfar.domain.faults import explained
from nearfar.errors import MalformedError

Model = TypeVar("Model", bound=BaseModel)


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
