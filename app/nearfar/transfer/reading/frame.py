"""The lines of an export that are not memories: its model, its namespaces' settings and its end."""

from typing import Any, Literal

from pydantic import ValidationError

from nearfar.domain.faults import explained
from nearfar.domain.fields import Label, Name
from nearfar.domain.memory import Input
from nearfar.domain.namespace import NamespaceSettings
from nearfar.transfer.exporting import MARK, VERSION
from nearfar.transfer.options import at_line


class _Start(Input):
    nearfar: Literal["export"]
    version: int
    model: Label


class Declared(Input):
    """A namespace that an export names, even if it is empty."""

    nearfar: Literal["namespace"]
    name: Name
    settings: NamespaceSettings


class _End(Input):
    nearfar: Literal["end"]
    memories: int


_LINES: dict[str, type[Input]] = {"export": _Start, "namespace": Declared, "end": _End}


class Frame:
    def __init__(self) -> None:
        # Whose vectors the lines hold; None outside an export.
        self.model: str | None = None
        self._started_at = self._memories = 0

    def take(self, line: int, record: Any) -> Input | None:
        """Every record passes through here. None for those that are not the frame's own."""
        if not isinstance(record, dict) or record.get(MARK) not in tuple(_LINES):
            self._memories += 1
            return None
        if record[MARK] == "export" and record.get("version") != VERSION:
            raise at_line(
                line, f"only exports of version {VERSION} can be read", "upgrade nearfar", field="version"
            )
        try:
            parsed = _LINES[record[MARK]].model_validate(record)
        except ValidationError as error:
            raise explained(error).at(f"line {line}") from None
        if isinstance(parsed, _Start):
            self.require_end()
            self.model, self._started_at, self._memories = parsed.model, line, 0
        elif isinstance(parsed, _End):
            if self.model is None:
                raise at_line(line, "ends an export whose first line is missing", "export or copy it again")
            if parsed.memories != self._memories:
                raise at_line(
                    line,
                    f"the export had {parsed.memories:,} memories, but {self._memories:,} are here",
                    "copy it again or, if you edited it, correct the number on this line",
                )
            self.model = None
        return parsed

    def require_end(self) -> None:
        if self.model is not None:
            raise at_line(
                self._started_at,
                "the export that starts here has no end line, so it is cut short",
                "export or copy it again",
            )
