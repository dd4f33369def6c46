"""Every failure that a caller is meant to see. It carries the field, the cause and the fix."""

from collections.abc import Sequence
from typing import Self, TypeVar

Kind = TypeVar("Kind", bound="NearfarError")


class NearfarError(Exception):
    """Base of the tree; `status` is the HTTP status that reports it. It reads `field: cause; fix`."""

    status = 500
    # Where the field is, outermost first, such as a file and a line.
    places: Sequence[str] = ()
    # Which memory of a batch has the field.
    index: int | None = None
    # Further faults of the same input.
    others: Sequence["NearfarError"] = ()

    def __init__(
        self, field: str | None, cause: str, fix: str | None, *, unnamed: tuple[str, str] | None = None
    ) -> None:
        """`unnamed` is the cause and the fix for a caller who is not told of namespaces."""
        # Unpickling calls the class with these, and then restores the attributes.
        super().__init__(field, cause, fix)
        self.field, self.cause, self.fix, self.unnamed = field, cause, fix, unnamed

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        memory = None if self.index is None else f"memories[{self.index}]"
        field = ".".join(filter(None, [memory, self.field]))
        said = ": ".join(filter(None, [*self.places, field, self.cause]))
        return ["; ".join(filter(None, [said, self.fix, *map(str, self.others)]))]

    def at(self, *places: str) -> Self:
        self.places = (*places, *self.places)
        return self

    def about(self, field: str) -> Self:
        self.field = field
        return self

    def recast(self, kind: type[Kind]) -> Kind:
        """The same faults, as another kind of error."""
        error = kind(self.field, self.cause, self.fix)
        vars(error).update(vars(self))
        return error


class MalformedError(NearfarError):
    """The request cannot be read at all."""

    status = 400


class UnauthenticatedError(NearfarError):
    status = 401


class ForbiddenError(NearfarError):
    status = 403


class NotFoundError(NearfarError):
    status = 404


class TooSlowError(NearfarError):
    status = 408


class ConflictError(NearfarError):
    """The input is well formed but contradicts what is stored."""

    status = 409


class TooLargeError(NearfarError):
    status = 413


class InvalidInputError(NearfarError):
    status = 422


class BadValueError(InvalidInputError, ValueError):
    """What a validator raises. Whoever catches it knows the field."""


class UnavailableError(NearfarError):
    """A passing outage: the same call may be tried again after `retry_after` seconds."""

    status = 503

    def __init__(self, field: str | None, cause: str, fix: str | None, *, retry_after: int = 1) -> None:
        super().__init__(field, cause, fix)
        self.retry_after = retry_after


class TooManyRequestsError(UnavailableError):
    """This caller, rather than the service, is over its share."""

    status = 429


class StoreUnavailableError(UnavailableError):
    pass


class EmbedderUnavailableError(UnavailableError):
    pass


class ConfigurationError(NearfarError):
    """The settings, the model or the database do not allow the service to run."""

    status = 503
    # Someone has to restart the server first.
    retry_after = 30
