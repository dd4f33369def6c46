"""A recall request, made ready to be put to any namespace."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo

from nearfar.domain import moments
from nearfar.domain.namespace import Head
from nearfar.domain.recall import RecallRequest
from nearfar.index.planner import Probe


@dataclass(slots=True)
class Question:
    request: RecallRequest
    # None when the query could not be embedded.
    probe: Probe | None
    # What ages and time cues count from: now, until `put_to` has placed the request's `as_of`.
    as_of: int
    # The cosine that the embedding model gives unrelated texts.
    floor: float

    def put_to(self, head: Head) -> "Question":
        if self.request.as_of is None:
            return self
        return replace(self, as_of=self.request.moment(self.request.as_of, head.settings.timezone))

    def timezone(self, head: Head) -> tzinfo:
        if name := self.request.timezone or head.settings.timezone:
            return moments.zone_named(name)
        as_of = self.request.as_of
        return as_of.tzinfo if isinstance(as_of, datetime) and as_of.tzinfo else UTC
