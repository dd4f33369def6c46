"""What a query's text says, read against one namespace's speakers and calendar."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from nearfar.domain import moments
from nearfar.index.namespace import NamespaceIndex
from nearfar.ranking.candidates import Asked
from nearfar.service.recall.question import Question
from nearfar.text import analysis
from nearfar.text.speakers import Mention
from nearfar.text.timecues import find_cues
from nearfar.text.wording import framing, read_wording


@dataclass(slots=True)
class Reading:
    asked: Asked
    mentions: list[Mention]
    # Distinct and sorted, without the words that frame the question, name a speaker or count back from now.
    terms: list[int]
    name_terms: list[int]

    def explained(self, speaker_names: dict[int, str]) -> dict[str, Any]:
        shown = {
            "time": [
                {"text": cue.text, "since": moments.to_text(cue.start), "until": moments.to_text(cue.end)}
                for cue in self.asked.cues
            ],
            "speakers": [speaker_names[code] for mention in self.mentions for code in mention.speakers],
        }
        return {name: found for name, found in shown.items() if found}


def read_query(index: NamespaceIndex, question: Question) -> Reading:
    query, rows = question.request.query, index.rows
    cues = find_cues(query, now=question.as_of, zone=question.timezone(index.head))
    mentions = rows.names.mentions(query, rows.speakers)
    written = analysis.terms(query).tolist()
    name_terms = _terms_of([mention.name for mention in mentions])
    set_aside = name_terms | _terms_of([*framing(query), *(cue.text for cue in cues if cue.relative)])
    terms = set(written) - set_aside or set(written)
    asked = Asked(read_wording(query), cues, question.as_of, len(written) if query else -1)
    return Reading(asked, mentions, sorted(terms), sorted(name_terms))


def _terms_of(texts: Iterable[str]) -> set[int]:
    return {term for text in texts for term in analysis.terms(text).tolist()}
