from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearfar.domain.moments import HOUR, SECOND
from nearfar.text.detection import languages_of
from nearfar.text.language import CODES, language
from nearfar.text.time_rules import time_rules
from nearfar.text.timecues import MAX_CUES, find_cues


def moment(when):
    return round(when.timestamp()) * SECOND


WEDNESDAY = moment(datetime(2024, 5, 15, 12, tzinfo=UTC))


def days(query, now=WEDNESDAY, zone=UTC):
    """Each cue as its first and last day."""
    return [
        "..".join(str(datetime.fromtimestamp(end // SECOND, zone).date()) for end in (cue.start, cue.end - 1))
        for cue in find_cues(query, languages_of(query), now=now, zone=zone)
    ]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("what did I eat yesterday?", "2024-05-14..2024-05-14"),
        ("the day before yesterday", "2024-05-13..2024-05-13"),
        ("what did I say this morning", "2024-05-15..2024-05-15"),
        ("Last  Week's meeting", "2024-05-06..2024-05-12"),
        ("ｌａｓｔ ｗｅｅｋ", "2024-05-06..2024-05-12"),
        ("last weekend", "2024-05-11..2024-05-12"),
        ("last month", "2024-04-01..2024-04-30"),
        ("last year", "2023-01-01..2023-12-31"),
        ("in the last week", "2024-05-08..2024-05-15"),
        ("over the past 3 days", "2024-05-12..2024-05-15"),
        ("last two weeks", "2024-05-01..2024-05-15"),
        ("three days ago", "2024-05-12..2024-05-12"),
        ("2 weeks ago", "2024-04-28..2024-05-04"),
        ("a few days ago", "2024-05-10..2024-05-14"),
        ("last Wednesday", "2024-05-08..2024-05-08"),
        ("who called on Monday", "2024-05-13..2024-05-13"),
        ("last summer", "2023-06-01..2023-08-31"),
        ("winter of 2022", "2022-12-01..2023-02-28"),
        ("in March 2023", "2023-03-01..2023-03-31"),
        ("in May", "2024-05-01..2024-05-31"),
        ("last May", "2023-05-01..2023-05-31"),
        ("in October", "2023-10-01..2023-10-31"),
        ("March last year", "2023-03-01..2023-03-31"),
        ("since February", "2024-02-01..2024-05-15"),
        ("on May 3", "2024-05-03..2024-05-03"),
        ("Oct. 13th, 2023", "2023-10-13..2023-10-13"),
        ("the 7th of July 2023", "2023-07-07..2023-07-07"),
        ("the outage of 2024-02-29", "2024-02-29..2024-02-29"),
        ("where did I live in 2019?", "2019-01-01..2019-12-31"),
        ("the last weekend before April 10, 2023", "2023-04-10..2023-04-10"),
        ("the last week of June 2023", "2023-06-01..2023-06-30"),
        ("先週の会議で何を決めた？", "2024-05-06..2024-05-12"),
        ("先週末", "2024-05-11..2024-05-12"),
        ("先週の金曜日", "2024-05-10..2024-05-10"),
        ("一昨日の夕食", "2024-05-13..2024-05-13"),
        ("３日前に買った本", "2024-05-12..2024-05-12"),
        ("二週間前", "2024-04-28..2024-05-04"),
        ("過去3日間", "2024-05-12..2024-05-15"),
        ("2023年3月の旅行", "2023-03-01..2023-03-31"),
        ("2023年3月5日", "2023-03-05..2023-03-05"),
        ("去年の3月", "2023-03-01..2023-03-31"),
        ("2022年に", "2022-01-01..2022-12-31"),
        ("上个月我买了什么", "2024-04-01..2024-04-30"),
        ("三天前", "2024-05-12..2024-05-12"),
        ("지난주에 뭐 했지", "2024-05-06..2024-05-12"),
        ("2023년 3월", "2023-03-01..2023-03-31"),
        ("Was war vor drei Tagen?", "2024-05-12..2024-05-12"),
        ("¿qué pasó la semana pasada?", "2024-05-06..2024-05-12"),
        ("il y a 3 jours", "2024-05-12..2024-05-12"),
        ("去年の夏の旅行", "2023-06-01..2023-08-31"),
        ("先月から読んだ本", "2024-04-01..2024-05-15"),
        ("この前の金曜日", "2024-05-10..2024-05-10"),
        ("月曜日に誰と会った？", "2024-05-13..2024-05-13"),
        ("三月の出張", "2024-03-01..2024-03-31"),
        ("gestern", "2024-05-14..2024-05-14"),
        ("was war am 3. März 2023", "2023-03-03..2023-03-03"),
        ("was habe ich seit Februar gelesen", "2024-02-01..2024-05-15"),
        ("el 5 de marzo de 2023", "2023-03-05..2023-03-05"),
        ("что я делал в марте", "2024-03-01..2024-03-31"),
        ("две недели назад", "2024-04-28..2024-05-04"),
        ("cosa ho fatto tre giorni fa", "2024-05-12..2024-05-12"),
        ("mitä tein viime viikolla", "2024-05-06..2024-05-12"),
        ("ماذا فعلت قبل ٣ أيام", "2024-05-12..2024-05-12"),
        ("मैंने पिछले महीने क्या किया", "2024-04-01..2024-04-30"),
        ("qu'ai-je fait aujourd’hui", "2024-05-15..2024-05-15"),
    ],
)
def test_a_named_time_becomes_its_days(query, expected):
    assert days(query) == [expected]


@pytest.mark.parametrize(
    "query",
    [
        "what runs on port 8443",
        "what runs on port 2020",
        "may I ask",
        "life 50000 years ago",
        "life 50,000 years ago",
        "life 500 years ago",
        "5万年前の生活",
        "2000年前の生活",
        "CVE-2024-3094",
        "sum it up in 2000 words",
        "step 3 may fail",
        "may 2 people come",
        "we march on",
        "a letter from Jan",
        "a picture of April's dog",
        "my last name",
        "Was ist hier los?",
        "how many days ago was it",
        "what is due next week",
        "来週は京都で会議があります",
        "来週の金曜日に決めたい",
        "in March 2031",
        "on 30 February 2023",
        "2023-13-45",
        "",
    ],
)
def test_other_numbers_and_words_are_no_cue(query):
    assert days(query) == []


@pytest.mark.parametrize("code", CODES)
def test_every_listed_phrase_is_read_in_its_language(code):
    phrases = list(time_rules(language(code)).periods)
    found = [find_cues(phrase, (language(code),), now=WEDNESDAY, zone=UTC) for phrase in phrases]
    assert [cue.text for cues in found for cue in cues] == phrases


def test_yesterday_is_the_callers():
    late = moment(datetime(2024, 5, 15, 20, tzinfo=UTC))
    (cue,) = find_cues("yesterday", languages_of("yesterday"), now=late, zone=ZoneInfo("Asia/Tokyo"))
    assert cue.start == moment(datetime(2024, 5, 14, 15, tzinfo=UTC))


def test_the_day_that_the_clocks_go_forward_is_short():
    monday = moment(datetime(2024, 4, 1, 12, tzinfo=UTC))
    (cue,) = find_cues("yesterday", languages_of("yesterday"), now=monday, zone=ZoneInfo("Europe/Berlin"))
    assert cue.end - cue.start == 23 * HOUR


def test_several_cues_come_in_order_up_to_a_limit():
    assert days("yesterday or last month") == ["2024-05-14..2024-05-14", "2024-04-01..2024-04-30"]
    assert len(days("yesterday " * 3200)) == 1
    assert len(days(" or ".join(f"{count} days ago" for count in range(2000)))) == MAX_CUES


PIECES = (
    "last|past|the|since|in|on|week|years|99|0|31|ago|may|december|2024|winter|monday|先週|年前|月|日|²|٣"
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    pieces=st.lists(st.sampled_from(PIECES.split("|")) | st.text(max_size=2), max_size=6),
    day=st.sampled_from([date.min, date(1, 1, 3), date(2024, 2, 29), date(9999, 12, 30), date.max]),
    hours=st.sampled_from([-23, 0, 23]),
)
def test_no_query_raises_at_either_end_of_the_calendar(pieces, day, hours):
    now = moment(datetime(day.year, day.month, day.day, tzinfo=UTC))
    for query in (" ".join(pieces), "".join(pieces), "yesterday, last winter, this year, in December"):
        for cue in find_cues(query, languages_of(query), now=now, zone=timezone(timedelta(hours=hours))):
            assert cue.start <= now
            assert cue.start < cue.end
