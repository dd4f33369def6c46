"""Every failure of a call. A message is one line that names the cause and the fix."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


class NearfarError(Exception):
    """Base of the tree."""

    # After `remember_many`: the ids of the batches that were acknowledged before this failure.
    stored: Sequence[str] = ()
    # If the service refused some of its memories: the `index`, `field`, `cause` and `fix` of each.
    faults: Sequence[Mapping[str, Any]] = ()

    def __str__(self) -> str:
        return self.message(lambda index, field: f"memories[{index}]" + (f".{field}" if field else ""))

    def message(self, name: Callable[[int, str | None], str]) -> str:
        """With each memory's field called what `name` makes of its index and its name."""
        parts = []
        for fault in self.faults:
            field = fault["field"] if fault["index"] is None else name(fault["index"], fault["field"])
            parts += [f"{field}: {fault['cause']}" if field else fault["cause"], fault["fix"]]
        return "; ".join(filter(None, parts)) or super().__str__()


class UnreachableError(NearfarError):
    """No whole answer came."""


class APIError(NearfarError):
    """A refusal. `status` and `problem` are None when the client refused before sending."""

    status: int | None = None
    problem: dict[str, Any] | None = None
    request_id: str | None = None
    # The seconds that the service asked to be left alone for.
    retry_after: float | None = None

    @property
    def detail(self) -> str:
        return str(self)


class InvalidInputError(APIError):
    pass


class UnauthenticatedError(APIError):
    pass


class ForbiddenError(APIError):
    pass


class NotFoundError(APIError):
    pass


class ConflictError(APIError):
    pass


class TooLargeError(APIError):
    pass


class UnavailableError(APIError):
    """A passing outage or an overload, which outlasted the retries."""


BY_STATUS: dict[int, type[APIError]] = {
    **dict.fromkeys((400, 422), InvalidInputError),
    401: UnauthenticatedError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    413: TooLargeError,
    **dict.fromkeys((408, 429, 502, 503, 504), UnavailableError),
}
