"""Every failure that a caller is meant to see. A message names the field, the cause and the fix."""


class NearfarError(Exception):
    """Base of the tree; `status` is the HTTP status that reports it."""

    status = 500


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


class UnavailableError(NearfarError):
    """A passing outage: the same call may be tried again after `retry_after` seconds."""

    status = 503

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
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
