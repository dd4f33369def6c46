"""The features of one candidate. Each is named `signal.feature`, and `explain` shows the sum for each signal.

A near row's features read only near rows, and a far row's only far ones.
"""

from functools import reduce

import numpy as np

from nearfar.domain.listed import Mask, Scores, Slots
from nearfar.domain.moments import DAY
from nearfar.ranking.candidates import Candidates, Turns
from nearfar.ranking.model import Columns, Features, TraitColumns
from nearfar.text.sketch import CODES
from nearfar.text.traits import Trait

# Both in terms.
_FULL_TURN = 15
_FOCUSED_TURN = 40
# In bytes. In a longer text, one phrase says less about the whole.
ONE_STATEMENT = 160
ASIDES = (Trait.TENTATIVE, Trait.ADDITION, Trait.ONE_OFF, Trait.SOMEONE_ELSE)
_JUST_OUTSIDE = 0.85
_NOTE_OUTSIDE = 0.5
_BREVITY = np.log(np.arange(1, _FULL_TURN + 2) / (_FULL_TURN + 1))
_QUESTION, _ONLY_ASKS = int(Trait.QUESTION), int(Trait.ONLY_ASKS)
_TIME_WORD, _CHANGE = int(Trait.TIME_WORD), int(Trait.CHANGE)
_SUBSTANCE = TraitColumns("substance.", Trait.FIRST_PERSON, Trait.NUMBER)
_ASIDES = TraitColumns("aside.", *ASIDES)


def features_of(match: Scores, rows: Candidates) -> tuple[Features, int]:
    """The matrix, and how many of its first features are lent. The rest are tilts."""
    lent: Columns = {}
    tilts = _wording(rows)
    if turns := rows.turns:
        if turns.before is not None:
            _neighbors(match, rows, turns.before, lent, tilts)
        is_turn = turns.conversation != 0
        lent["conversation.gap_to_best"] = _gap_to_best(match, rows.far, turns) * is_turn
        tilts |= _substance(rows, turns, is_turn)
    # The others are marked down. A bonus would make all that the named speaker ever said look like a match.
    tilts |= {f"speaker.{name}": mask for name, mask in rows.voices.items()}
    if rows.asked.cues:
        _time_cue(rows, lent, tilts)
    return Features.of(lent | tilts, len(match)), len(lent)


def _wording(rows: Candidates) -> Columns:
    """What is only wished, an exception or about someone else is seldom the fact that was asked for."""
    asked = rows.asked
    single = ONE_STATEMENT / np.maximum(rows.text_bytes, ONE_STATEMENT)
    tilts = _ASIDES(rows.traits & ~np.uint16(asked.traits), single)
    sought = np.zeros(CODES, np.bool_)
    sought[asked.codes] = sought[0] = True
    tilts["aside.other_subject"] = ~sought[rows.subjects] * single * rows.coverage
    name = "question.sought" if asked.wording.asks_what_was_asked else "question.only_asks"
    tilts[name] = rows.traits & _ONLY_ASKS != 0
    if asked.wording.tense == "past":
        tilts["time_cue.change_since"] = (rows.traits & _CHANGE != 0) * single
    return tilts


def _neighbors(match: Scores, rows: Candidates, before: Slots, lent: Columns, tilts: Columns) -> None:
    """An answer seldom repeats the words of its question, and the reply to it often names its subject."""
    # A long turn is about many things and has words enough of its own, so it lends and gains little.
    focus = (_FOCUSED_TURN / np.maximum(rows.length, _FOCUSED_TURN)) ** 2
    follows = before >= 0
    bond = focus * focus[before] * follows
    lent["neighbors.question_before"] = (match * (rows.traits & _QUESTION))[before] * bond
    lent["neighbors.reply_after"] = replies = np.zeros(len(match))
    replies[before[follows]] = (match * bond)[follows]
    # Two turns back, since the subject was often set by the speaker's own last turn.
    held_before = rows.holds.take(before, axis=1) & follows
    borrowed = rows.shares @ ((held_before | held_before.take(before, axis=1)) > rows.holds)
    tilts["neighbors.terms_before"] = borrowed * bond


def _gap_to_best(match: Scores, far: Mask, turns: Turns) -> Scores:
    """How far each turn is below the best match of its conversation."""
    # The hash's lowest bit gives way to the side, which keeps near and far turns apart.
    key = turns.conversation << 1 | far
    group = np.sort(key).searchsorted(key)
    best = np.zeros(len(match))
    np.maximum.at(best, group, match)
    return best[group] - match


def _substance(rows: Candidates, turns: Turns, is_turn: Mask) -> Columns:
    """Most turns are small talk. One that tells something tends to be longer, with a teller or a figure."""
    tilts = _SUBSTANCE(rows.traits, is_turn) | {
        "substance.turn": is_turn,
        "substance.opens_conversation": turns.opens & is_turn,
        "substance.brevity": _BREVITY.take(rows.length.astype(np.intp), mode="clip") * is_turn,
    }
    if rows.asked.wording.asks_when:
        tilts["substance.undated"] = (rows.traits & _TIME_WORD == 0) & is_turn
    return tilts


def _time_cue(rows: Candidates, lent: Columns, tilts: Columns) -> None:
    """Closeness fades more slowly after the range than before: people tell of a thing once it is over."""
    cues = rows.asked.cues
    distances = (
        np.maximum((rows.timestamp - cue.end) / 3, cue.start - rows.timestamp)
        / (2 * DAY + (0 if cue.open_end else cue.end - cue.start) / 10)
        for cue in cues
    )
    # A turn often tells of an event some days later. A note is dated when it happens.
    outside = np.where(rows.turns.conversation != 0 if rows.turns else False, _JUST_OUTSIDE, _NOTE_OUTSIDE)
    closeness = np.where(rows.timely, 1, outside * np.exp(-np.maximum(reduce(np.minimum, distances), 0)))
    lent["time_cue.close"] = closeness
    # What was said before that time may still have held in it.
    later = rows.timestamp >= max(cue.end for cue in cues)
    tilts["time_cue.earlier"] = (1 - closeness) * ~later
    tilts["time_cue.later"] = (1 - closeness) * later
    if turns := rows.turns:
        tells_when = (rows.traits & _TIME_WORD != 0) & (turns.conversation != 0)
        tilts["time_cue.event"] = closeness**2 * tells_when
