"""LongMemEval and LoCoMo, in the formats that their authors publish."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, PlainValidator, TypeAdapter, ValidationError

from nearfar.domain.faults import explained, quoted
from nearfar.domain.fields import Label, Name, QueryText
from nearfar.domain.memory import Draft
from nearfar.errors import BadValueError
from nearfar.evaluation.dataset import Dataset, Query, Row
from nearfar.evaluation.files import fault, json_objects

_FOR_JSON_LINES = "for JSON Lines, name the folder that holds them, or give --namespace for a file of queries"
# The fifth category is adversarial: its questions have no answer to find.
_LOCOMO_TYPES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
_SESSION = re.compile(r"session_(\d+)")
# A few are mistyped, such as D:11:26 and D30:05.
_EVIDENCE = re.compile(r"D:?0*(\d+):0*(\d+)")


def _dated(layout: str, example: str) -> Callable[[Any], datetime]:
    def parse(value: Any) -> datetime:
        try:
            return datetime.strptime(value, layout).replace(tzinfo=UTC)
        except (TypeError, ValueError):
            raise BadValueError(None, f"should be a time such as {example}", None) from None

    return parse


def _not_blank(text: str) -> str:
    if not text.strip():
        raise BadValueError(None, "is blank", "write the question")
    return text


_Question = Annotated[QueryText, AfterValidator(_not_blank)]
_HistoryTime = Annotated[datetime, PlainValidator(_dated("%Y/%m/%d (%a) %H:%M", "2023/05/30 (Tue) 23:42"))]
_SessionTime = Annotated[datetime, PlainValidator(_dated("%I:%M %p on %d %B, %Y", "1:56 pm on 8 May, 2023"))]


class _HistoryTurn(BaseModel):
    role: str
    content: str
    has_answer: bool = False


class _History(BaseModel):
    question_id: Name
    question_type: Label
    question: _Question
    question_date: _HistoryTime
    haystack_dates: list[_HistoryTime]
    haystack_sessions: list[list[_HistoryTurn]]


class _DialogueTurn(BaseModel):
    speaker: str
    dia_id: str
    text: str
    blip_caption: str | None = None


class _Asked(BaseModel):
    question: _Question
    category: int
    evidence: list[str] = []


class _Dialogue(BaseModel):
    sample_id: Name
    conversation: dict[str, Any]
    qa: list[_Asked]


_SESSIONS = TypeAdapter(dict[str, list[_DialogueTurn]])
_SESSION_TIMES = TypeAdapter(dict[str, _SessionTime])
# Its rows, its queries, and how many questions have no answer to find.
Scene = tuple[list[Row], list[Query], int]


def read_published(path: Path) -> Dataset:
    entries = [entry for _, entry in json_objects(path)]
    first = entries[0] if entries else {}
    if not first.keys() & {"haystack_sessions", "qa"}:
        raise fault(path, None, "is neither LongMemEval nor LoCoMo", _FOR_JSON_LINES)
    read = _history if "haystack_sessions" in first else _dialogue
    rows: dict[str, Row] = {}
    queries: list[Query] = []
    left_out = 0
    for number, entry in enumerate(entries, 1):
        try:
            own, asked, unanswerable = read(entry)
            for row in own:
                if rows.setdefault(row.id, row) is not row:
                    raise BadValueError(None, f"the turn {quoted(row.id)} comes twice", "remove one")
        except (ValidationError, BadValueError) as error:
            refusal = explained(error) if isinstance(error, ValidationError) else error
            raise refusal.at(str(path), f"entry {number}") from None
        queries += asked
        left_out += unanswerable
    return Dataset(rows.values(), queries, left_out=left_out)


def _row(id_: str, scene: str, conversation: str, speaker: str, content: str, when: datetime) -> Row:
    fields = {"conversation": conversation, "speaker": speaker, "content": content, "timestamp": when}
    return Row(id_, scene, Draft.model_validate({"id": id_, **fields}))


def _history(entry: object) -> Scene:
    history = _History.model_validate(entry)
    scene, dates, sessions = history.question_id, history.haystack_dates, history.haystack_sessions
    if len(dates) != len(sessions):
        raise BadValueError(
            "haystack_dates", f"has {len(dates)} dates for {len(sessions)} sessions", "give one each"
        )
    rows, relevant = [], set()
    for at, (when, session) in enumerate(zip(dates, sessions, strict=True)):
        conversation = f"{scene}:s{at:02}"
        for place, turn in enumerate(session):
            if turn.content.strip():
                rows.append(
                    _row(f"{conversation}:t{place:03}", scene, conversation, turn.role, turn.content, when)
                )
                if turn.has_answer:
                    relevant.add(rows[-1].id)
    # The right reply to an abstention question is that the history does not say.
    if scene.endswith("_abs"):
        relevant = set()
    elif not relevant:
        return rows, [], 1
    text, as_of = history.question, history.question_date
    return rows, [Query(scene, scene, text, frozenset(relevant), as_of, history.question_type)], 0


def _dialogue(entry: object) -> Scene:
    dialogue = _Dialogue.model_validate(entry)
    scene, held = dialogue.sample_id, dialogue.conversation
    names = sorted(filter(_SESSION.fullmatch, held), key=lambda name: int(name.partition("_")[2]))
    sessions = _SESSIONS.validate_python({name: held[name] for name in names})
    times = _SESSION_TIMES.validate_python({key: held.get(key) for key in map("{}_date_time".format, names)})
    rows = [
        _row(f"{scene}:{turn.dia_id}", scene, f"{scene}:{name}", turn.speaker, content, when)
        for (name, session), when in zip(sessions.items(), times.values(), strict=True)
        for turn in session
        if (content := turn.text + (f" [image: {turn.blip_caption}]" if turn.blip_caption else "")).strip()
    ]
    ids = {row.id for row in rows}
    queries = []
    for place, asked in enumerate(dialogue.qa):
        named = " ".join(asked.evidence).replace(";", " ").split()
        relevant = frozenset(f"{scene}:" + _EVIDENCE.sub(r"D\1:\2", name) for name in named)
        if asked.category in _LOCOMO_TYPES and relevant and relevant <= ids:
            type_ = _LOCOMO_TYPES[asked.category]
            queries.append(Query(f"{scene}:q{place}", scene, asked.question, relevant, type=type_))
    return rows, queries, len(dialogue.qa) - len(queries)
