"""Log lines: JSON, or text on a terminal. They carry the request's id, and no memory text, query or key."""

import logging
import re
import sys
import threading
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

# Any other library may quote what it was given, so only the place that it logged from is kept.
_DISCREET_LOGGERS = ("nearfar", "uvicorn", "huggingface_hub")
_FRAME = re.compile(r'^  File "(.+)", line (\d+), in (\S+)$', re.MULTILINE)

log = logging.getLogger("nearfar")


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(TextLines() if sys.stderr.isatty() else JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(level.upper())
    # Python's own reports would print the exception's message.
    sys.excepthook = lambda _, error, __: log.critical("the process failed", exc_info=error)
    threading.excepthook = lambda crash: log.critical("a thread failed", exc_info=crash.exc_value)
    sys.unraisablehook = lambda crash: log.error("a clean-up failed", exc_info=crash.exc_value)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return orjson.dumps(_entry(record), default=str).decode()


class TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = _entry(record)
        del entry["logger"]
        errors = entry.pop("errors", ())
        start = f"{entry.pop('time')} {entry.pop('level').upper():7} {entry.pop('message')}"
        lines = [start + "".join(f" {name}={value}" for name, value in entry.items())]
        for error in errors:
            lines.append(f"  {error['type']} {error.get('code', '')}".rstrip())
            lines.extend(f"    {frame}" for frame in error["frames"])
        return "\n".join(lines)


def _entry(record: logging.LogRecord) -> dict[str, Any]:
    """A call may add to it with `extra={"fields": {...}}`."""
    if record.name.partition(".")[0] in _DISCREET_LOGGERS:
        message = record.getMessage().strip()
    else:
        message = f"a library reported something at {record.pathname}:{record.lineno}"
    entry = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
        "level": record.levelname.lower(),
        "logger": record.name,
        # A file name can hold half a surrogate pair.
        "message": message.encode(errors="backslashreplace").decode(),
        **getattr(record, "fields", {}),
    }
    if (id_ := request_id.get()) is not None:
        entry["request_id"] = id_
    if record.exc_info and record.exc_info[1] is not None:
        entry["errors"] = [_describe(error) for error in _with_causes(record.exc_info[1])]
    return entry


def _with_causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    for each in chain:
        causes = (each.__cause__ or each.__context__, *getattr(each, "exceptions", ()))
        chain.extend(cause for cause in causes if isinstance(cause, BaseException) and cause not in chain)
    return chain


def _describe(error: BaseException) -> dict[str, Any]:
    """Never its message, which can quote a row or a request."""
    kind = type(error)
    frames: list[tuple[str, Any, str]]
    if kind.__name__ == "_RemoteTraceback":
        # A worker process's traceback arrives as text.
        frames = _FRAME.findall(str(error))
    else:
        walked = traceback.walk_tb(error.__traceback__)
        frames = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in walked]
    described = {
        "type": f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins."),
        "frames": [f"{file}:{line} in {function}" for file, line, function in frames],
    }
    for name in ("errno", "sqlstate", "sqlite_errorname"):
        if code := getattr(error, name, None):
            described["code"] = str(code)
    return described
