"""The lines of an export that are not memories: its model, its namespaces' settings and its end."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from nearfar.domain.faults import explained, field_path
from nearfar.domain.fields import Label, Name
from nearfar.domain.memory import Input
from nearfar.domain.namespace import NamespaceSettings
from nearfar.transfer.exporting import MARK, VERSION
from nearfar.transfer.options import BadRecordError, at_line


class _Start(Input):
    nearfar: Literal["export"]
    version: int
    model: Label


class _Namespace(Input):
    nearfar: Literal["namespace"]
    name: Name
    settings: NamespaceSettings


class _End(Input):
    nearfar: Literal["end"]
    memories: int


_LINE: TypeAdapter[_Start | _Namespace | _End] = TypeAdapter(
    Annotated[_Start | _Namespace | _End, Field(discriminator=MARK)]
)


class Frame:
    def __init__(self) -> None:
        # Whose vectors the lines hold; None outside an export.
        self.model: str | None = None
        self.settings: dict[str, NamespaceSettings] = {}
        self._started_at = self._memories = 0

    def takes(self, line: int, record: Any) -> bool:
        """Every record passes through here. True for those that are the frame's own."""
        if not isinstance(record, dict) or record.get(MARK) not in ("export", "namespace", "end"):
            self._memories += 1
            return False
        if record[MARK] == "export" and record.get("version") != VERSION:
            raise at_line(
                line, f"only exports of version {VERSION} can be read", "upgrade nearfar", field="version"
            )
        try:
            parsed = _LINE.validate_python(record)
        except ValidationError as error:
            raise (
                explained(error, name=lambda at: field_path(at[1:])).recast(BadRecordError).at(f"line {line}")
            ) from None
        if isinstance(parsed, _Start):
            self.require_end()
            self.model, self._started_at, self._memories = parsed.model, line, 0
        elif isinstance(parsed, _Namespace):
            self.settings[parsed.name] = parsed.settings
        elif self.model is None:
            raise at_line(line, "ends an export whose first line is missing", "export or copy it again")
        elif parsed.memories != self._memories:
            raise at_line(
                line,
                f"the export had {parsed.memories:,} memories, but {self._memories:,} are here",
                "copy it again or, if you edited it, correct the number on this line",
            )
        else:
            self.model = None
        return True

    def require_end(self) -> None:
        if self.model is not None:
            raise at_line(
                self._started_at,
                "the export that starts here has no end line, so it is cut short",
                "export or copy it again",
            )
