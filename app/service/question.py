"""A recall request, made ready to be put to any namespace."""

from dataclasses import dataclass
from datetime import UTC, tzinfo

from app.domain import moments
from app.domain.namespace import Head
from app.domain.recall import RecallRequest
from app.index.planner import Probe


@dataclass(slots=True)
class Question:
    request: RecallRequest
    # None when the query could not be embedded.
    probe: Probe | None
    # What ages and time cues count from: the request's `as_of`, else now.
    as_of: int
    # The cosine that the embedding model gives unrelated texts.
    floor: float

    def timezone(self, head: Head) -> tzinfo:
        if name := self.request.timezone or head.settings.timezone:
            return moments.zone_named(name)
        return (self.request.as_of and self.request.as_of.tzinfo) or UTC
