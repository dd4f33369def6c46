"""The `NEARFAR_*` settings, from the environment and from `.env`."""

from pathlib import Path
from typing import Any, Literal

import platformdirs
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from nearfar.domain.faults import did_you_mean, explained
from nearfar.domain.ranking import RANKING_FIELDS, Ranking
from nearfar.env_file import PREFIX, environment, is_verbatim, read_variables
from nearfar.errors import ConfigurationError

# Read by clients of a service.
_NOT_OURS = ("NEARFAR_URL", "NEARFAR_API_KEY")


class Settings(BaseSettings, Ranking):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)

    database_url: SecretStr | None = None
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("nearfar"))
    database_timeout_seconds: float = Field(10, gt=0, le=3600)

    # A hub name or a folder; with `embedding_url`, the endpoint's model; "none" when callers bring vectors.
    embedding_model: str = "Xenova/all-MiniLM-L6-v2"
    # Holds a copy of each default model, so that none is downloaded.
    embedding_bundle: Path | None = None
    embedding_url: str | None = None
    embedding_api_key: SecretStr | None = None
    embedding_dimension: int | None = Field(None, ge=1, le=16_384)
    # Left unset, these follow the model's own files.
    embedding_file: str | None = None
    embedding_pooling: Literal["mean", "cls", "max", "last"] | None = None
    embedding_query_prefix: str | None = None
    embedding_passage_prefix: str | None = None
    embedding_max_tokens: int | None = Field(None, ge=32, le=32_768)
    embedding_floor: float | None = Field(None, ge=0, le=0.95)
    embedding_threads: int | None = Field(None, ge=1, le=256)
    embedding_batch_size: int = Field(64, ge=1, le=2048)
    embedding_timeout_seconds: float = Field(30, gt=0, le=3600)
    embedding_query_timeout_seconds: float = Field(2, gt=0, le=3600)

    # A hub name or a folder; with `rerank_url`, the endpoint's model.
    rerank_model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    rerank_url: str | None = None
    rerank_api_key: SecretStr | None = None
    rerank_timeout_seconds: float = Field(2, gt=0, le=3600)
    # Left unset, it follows the model's name.
    rerank_languages: Literal["english", "all"] | None = None

    memory_budget_mb: int = Field(2048, ge=1)
    full_scan_threshold: int = Field(20_000, ge=0)
    erase_within_seconds: float = Field(3600, gt=0)
    sweep_seconds: float = Field(60, gt=0)

    max_body_bytes: int = Field(32 * 2**20, ge=1024)
    max_import_bytes: int = Field(16 * 2**30, ge=1024)
    max_bytes_in_flight: int = Field(128 * 2**20, ge=1024)
    max_requests_in_flight: int = Field(1024, ge=2)
    client_timeout_seconds: float = Field(30, gt=0, le=3600)
    admin_key_file: Path | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def settings_customise_sources(  # type: ignore[override]
        cls, _: object, init_settings: Any, env_settings: PydanticBaseSettingsSource, **others: object
    ) -> tuple[Any, ...]:
        def meant_for_us() -> dict[str, Any]:
            ours = set(map(str.upper, environment()))
            return {name: value for name, value in env_settings().items() if PREFIX + name.upper() in ours}

        return init_settings, meant_for_us

    @field_validator("data_dir")
    @classmethod
    def _expand_home(cls, folder: Path) -> Path:
        return folder.expanduser()

    def ranking(self) -> Ranking:
        return Ranking(**{name: getattr(self, name) for name in RANKING_FIELDS})


def load_settings(**given: Any) -> Settings:
    """`given` beats the environment, which beats `.env`. A misspelt name is refused, never ignored."""
    known = {PREFIX + name.upper(): name for name in Settings.model_fields}
    values: dict[str, Any] = {}
    for variable, value in read_variables().items():
        if variable.startswith(_NOT_OURS):
            continue
        if variable not in known:
            raise ConfigurationError(None, f"{variable} is not a setting", did_you_mean(variable, known))
        if value.strip():
            values[known[variable]] = value if is_verbatim(variable) else value.strip()
    try:
        settings = Settings(**(values | given))
    except ValidationError as error:
        faults = explained(error, name=lambda location: PREFIX + "".join(map(str, location[:1])).upper())
        raise faults.recast(ConfigurationError) from None
    for name, value in values.items():
        # pydantic reads 5.000 as 5, but in much of the world it is five thousand.
        if value.endswith(".000") and isinstance(getattr(settings, name), int):
            raise ConfigurationError(
                f"{PREFIX}{name.upper()}", "should be a whole number", "write only digits"
            )
    return settings
