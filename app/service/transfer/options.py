"""What an import may be told, and what it answers."""

import codecs
import io
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from app.domain.fields import Name, ZoneName
from app.domain.memory import Input


def _text_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name).read()
    except (LookupError, ValueError):
        raise ValueError("should be a text encoding, such as utf-8, cp1252 or shift_jis") from None
    return codecs.lookup(name).name


Short = Annotated[str, Field(min_length=1, max_length=64)]


class ImportOptions(Input):
    namespace: Name | None = Field(
        None, description="Where the memories go. When absent: where the file says, else `default`."
    )
    timezone: ZoneName | None = Field(None, description="The zone of times with no offset; UTC when absent.")
    time_format: Short | None = Field(
        None, description="How times that are not ISO 8601 are written, such as `%d/%m/%Y %H:%M`."
    )
    undated: Short | None = Field(None, description="The time of records that have none; now when absent.")
    encoding: Annotated[Short, AfterValidator(_text_encoding)] | None = Field(
        None, description="The file's encoding, such as `cp1252`, when it is not Unicode."
    )
    replace: bool = Field(False, description="Overwrite stored memories and settings that differ.")
    dry_run: bool = Field(False, description="Check and count, and store nothing.")


class Imported(BaseModel):
    added: int = 0
    unchanged: int = Field(0, description="Already stored, just as the file has them.")
    kept: int = Field(0, description="Stored with other values than the file's, and left so.")
    replaced: int = 0
    skipped: int = Field(0, description="Messages with no text, and memories that have expired.")
    moved: int = Field(0, description="Rows renumbered so that the file's memories lie at their times.")
    namespaces: list[str] = []
    notes: list[str] = Field([], description="Whatever was assumed, renamed or left out.")
