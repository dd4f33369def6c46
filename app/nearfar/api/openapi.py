"""The OpenAPI document. Routes read their own input, which is quicker, so they describe it here."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from nearfar.api.problems import MEDIA_TYPE, Problem
from nearfar.domain.fields import MAX_NAME

_REFERENCE = "#/components/schemas/{model}"
_referenced: dict[type[BaseModel], None] = {}


def _content(
    model: type[BaseModel], example: object = None, media_type: str = "application/json"
) -> dict[str, Any]:
    _referenced[model] = None
    described: dict[str, Any] = {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}
    return {media_type: described if example is None else described | {"example": example}}


def documented(
    *,
    body: type[BaseModel] | None = None,
    example: object = None,
    query: type[BaseModel] | None = None,
    path: str | None = None,
    headers: Sequence[tuple[str, str]] = (),
    answer: type[BaseModel] | None = None,
    statuses: Sequence[int] = (200,),
) -> dict[str, Any]:
    """Keyword arguments for a route's decorator."""
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "header", "description": meaning, "schema": {"type": "string"}}
        for name, meaning in headers
    ]
    if path:
        schema = {"type": "string", "minLength": 1, "maxLength": MAX_NAME}
        parameters.append({"name": path, "in": "path", "required": True, "schema": schema})
    for name, schema in (query.model_json_schema()["properties"] if query else {}).items():
        parameters.append({"name": name, "in": "query", "schema": schema})
    extra: dict[str, Any] = {"parameters": parameters}
    if body:
        extra["requestBody"] = {"required": True, "content": _content(body, example)}
    failure = {
        "description": "What is wrong, and how to fix it.",
        "content": _content(Problem, None, MEDIA_TYPE),
    }
    responses: dict[int | str, Any] = {
        status: {"content": _content(answer)} if answer else {} for status in statuses
    }
    return {
        "openapi_extra": extra,
        "status_code": statuses[0],
        "responses": responses | {"4XX": failure, "503": failure},
    }


def add_schemas(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        components = document.setdefault("components", {})
        if "securitySchemes" not in components:
            models = [(model, "validation") for model in _referenced]
            _, schemas = models_json_schema(models, ref_template=_REFERENCE)  # type: ignore[arg-type]
            components.setdefault("schemas", {}).update(schemas["$defs"])
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            document["security"] = [{}, {"key": []}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
