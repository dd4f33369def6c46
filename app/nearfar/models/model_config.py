"""Reads a model's own pooling, prefixes and length from its sentence-transformers files."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, Field, RootModel, ValidationError

from nearfar.errors import ConfigurationError
from nearfar.models.recipe import Recipe

_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max", "lasttoken": "last"}
_FLAG = "pooling_mode_"
# Attention's memory grows with the square of the length, and longer texts are better found in chunks.
_LONGEST_UNASKED = 512


class _Length(BaseModel):
    max_seq_length: int | None = None
    model_max_length: float | None = None


class _Prompts(BaseModel):
    prompts: dict[str, str | None] = {}


class _Pooling(BaseModel):
    model_config = ConfigDict(extra="allow")
    pooling_mode: str | list[str] = []


class _Module(BaseModel):
    type: str


class _Modules(RootModel[list[_Module]]):
    root: list[_Module] = Field(default_factory=list)


_Config = TypeVar("_Config", bound=BaseModel)


def read_recipe(folder: Path) -> Recipe:
    prompts = _read(folder / "config_sentence_transformers.json", _Prompts).prompts
    return Recipe(
        pooling=_pooling(_read(folder / "1_Pooling" / "config.json", _Pooling)),
        query_prefix=prompts.get("query") or "",
        passage_prefix=prompts.get("document") or prompts.get("passage") or "",
        max_tokens=_max_tokens(folder),
    )


def has_dense_layer(folder: Path) -> bool:
    return any(module.type.endswith(".Dense") for module in _read(folder / "modules.json", _Modules).root)


def _max_tokens(folder: Path) -> int:
    """A bare export states only what its architecture allows, often twice what it was trained on."""
    own = _read(folder / "sentence_bert_config.json", _Length).max_seq_length
    allowed = _read(folder / "tokenizer_config.json", _Length).model_max_length
    most = _LONGEST_UNASKED if own or (folder / "modules.json").is_file() else Recipe().max_tokens
    return int(min(own or allowed or Recipe().max_tokens, most))


def _pooling(config: _Pooling) -> str:
    """Older files have a flag for each mode; newer ones name it."""
    flags = (config.model_extra or {}).items()
    named = [config.pooling_mode] if isinstance(config.pooling_mode, str) else config.pooling_mode
    modes = named or [key.removeprefix(_FLAG) for key, on in flags if on and key.startswith(_FLAG)]
    return "+".join(_POOLINGS.get(mode, mode) for mode in modes) or "mean"


def _read(path: Path, shape: type[_Config]) -> _Config:
    if not path.is_file():
        return shape()
    try:
        return shape.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (ValidationError, UnicodeDecodeError):
        raise ConfigurationError(
            "NEARFAR_EMBEDDING_MODEL",
            f"{path} is not the UTF-8 JSON that sentence-transformers writes",
            "fetch the model again",
        ) from None
