from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearfar.domain.moments import EARLIEST, HOUR, SECOND
from nearfar.text.analysis import analyse
from nearfar.text.detection import languages_of
from nearfar.text.language import CODES, language
from nearfar.text.time_rules import time_rules
from nearfar.text.timecues import MAX_CUES, days_pointed_to, find_cues, names_only_a_time
from nearfar.text.traits import Trait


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
        ("what broke down and was fixed in October", "2023-10-01..2023-10-31"),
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
        ("backups on 14.03.2024", "2024-03-14..2024-03-14"),
        ("backups on 03.04.2024", "2024-04-03..2024-04-03"),
        ("3/14/2024", "2024-03-14..2024-03-14"),
        ("14/03/2024", "2024-03-14..2024-03-14"),
        ("2024.03.14", "2024-03-14..2024-03-14"),
        ("what failed on 3/14?", "2024-03-14..2024-03-14"),
        ("¿qué pasó el 03/04/2024?", "2024-04-03..2024-04-03"),
        ("2024/3/14の作業", "2024-03-14..2024-03-14"),
        ("between March and May 2023", "2023-03-01..2023-05-31"),
        ("between 2019 and 2021", "2019-01-01..2021-12-31"),
        ("what did I do from May 10 to May 20", "2024-05-10..2024-05-20"),
        ("between 1 and 7 May", "2024-05-01..2024-05-07"),
        ("May 1-7", "2024-05-01..2024-05-07"),
        ("4月20日から5月5日までに何をした", "2024-04-20..2024-05-05"),
        ("what did I do this weekend", "2024-05-11..2024-05-12"),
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
        "on 30 February 2023",
        "2023-13-45",
        "13/13/2023",
        "upgrade to 1.2.2024.5",
        "add 1/2 cup of flour",
        "the office on the 3rd floor",
        "which book did I read in three days",
        "guten Morgen, wie geht es dir",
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
    "last|next|before|after|to|the|since|in|on|week|years|99|0|31|ago|may|"
    "december|2024|winter|monday|先週|年前|月|日|²|٣"
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    pieces=st.lists(st.sampled_from(PIECES.split("|")) | st.text(max_size=2), max_size=6),
    day=st.sampled_from([date.min, date(1, 1, 3), date(2024, 2, 29), date(9999, 12, 30), date.max]),
    hours=st.sampled_from([-23, 0, 23]),
)
def test_no_query_raises_at_either_end_of_the_calendar(pieces, day, hours):
    now = moment(datetime(day.year, day.month, day.day, tzinfo=UTC))
    for query in (" ".join(pieces), "".join(pieces), "yesterday, last winter, after tomorrow, in December"):
        days_pointed_to(query, now)
        for cue in find_cues(query, languages_of(query), now=now, zone=timezone(timedelta(hours=hours))):
            assert cue.ahead or cue.start <= now
            assert cue.start < cue.end


def cues_of(query):
    return find_cues(query, languages_of(query), now=WEDNESDAY, zone=UTC)


def midnight(day):
    return moment(datetime.fromisoformat(day).replace(tzinfo=UTC))


@pytest.mark.parametrize(
    ("query", "end"),
    [
        ("where did I live before March 2023?", "2023-03-01"),
        ("until March 2023", "2023-04-01"),
        ("prior to 14.03.2023", "2023-03-14"),
        ("before 2020", "2020-01-01"),
        ("2023年3月より前の住所", "2023-03-01"),
        ("wo habe ich vor dem 14.03.2023 gewohnt", "2023-03-14"),
        ("где я жил до марта 2023", "2023-03-01"),
    ],
)
def test_before_a_time_has_no_start(query, end):
    (cue,) = cues_of(query)
    assert (cue.start, cue.end, cue.open_end, cue.ahead) == (EARLIEST, midnight(end), "before", False)


@pytest.mark.parametrize("query", ["after March", "3月より後", "qu'est-ce que j'ai lu après mars 2024"])
def test_after_a_time_runs_until_now(query):
    assert days(query) == ["2024-04-01..2024-05-15"]
    assert cues_of(query)[0].open_end == "after"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("what is on tomorrow", "2024-05-16..2024-05-16"),
        ("what is due next week", "2024-05-20..2024-05-26"),
        ("what do I have this Friday", "2024-05-17..2024-05-17"),
        ("who is coming on Monday", "2024-05-20..2024-05-20"),
        ("next Monday", "2024-05-20..2024-05-20"),
        ("in three days", "2024-05-18..2024-05-18"),
        ("the next two weeks", "2024-05-16..2024-05-29"),
        ("what is planned on 3 July", "2024-07-03..2024-07-03"),
        ("what is due before Friday", "2024-05-15..2024-05-16"),
        ("in March 2031", "2031-03-01..2031-03-31"),
        ("来週の金曜日に決めたい", "2024-05-24..2024-05-24"),
        ("3日後の予定", "2024-05-18..2024-05-18"),
        ("明後日", "2024-05-17..2024-05-17"),
        ("was steht nächste Woche an", "2024-05-20..2024-05-26"),
    ],
)
def test_a_time_to_come_lies_ahead(query, expected):
    assert days(query) == [expected]
    assert cues_of(query)[0].ahead


def test_what_can_be_read_in_two_ways_gives_both():
    assert days("the outage on 3/4/2024") == ["2024-04-03..2024-04-03", "2024-03-04..2024-03-04"]
    assert days("dentist on 3 July") == ["2023-07-03..2023-07-03", "2024-07-03..2024-07-03"]
    assert days("next Friday") == ["2024-05-24..2024-05-24", "2024-05-17..2024-05-17"]


@pytest.mark.parametrize("code", CODES)
def test_every_language_has_days_to_come_and_open_ends(code):
    assert {("day", -1), ("week", -1)} <= set(time_rules(language(code)).periods.values())
    assert language(code).data["time"].keys() >= {"before", "after"}


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("Dentist on 3 July", "2024-07-03"),
        ("The review is next Tuesday", "2024-05-21"),
        ("Dentist on Monday", "2024-05-20"),
        ("Saw the dentist on Monday", "2024-05-13"),
        ("Moved the review to Friday", "2024-05-17"),
        ("We agreed today that the launch is on May 30", "2024-05-30"),
        ("Yesterday we worked on search", "2024-05-14"),
        ("Rent is due on the 28th.", "2024-05-28"),
        ("Flight on 2024-06-02", "2024-06-02"),
        ("Parcel arrives in three days", "2024-05-18"),
        ("来週の火曜日に歯医者", "2024-05-21"),
        ("6月3日に健康診断", "2024-06-03"),
    ],
)
def test_a_memory_points_to_the_day_that_it_names(text, day):
    assert analyse([text]).traits[0] & Trait.TIME_WORD
    assert days_pointed_to(text, WEDNESDAY) == (midnight(day), midnight(day) + 24 * HOUR)


def test_a_habit_points_to_no_day():
    assert days_pointed_to("Yoga every Tuesday at 7", WEDNESDAY) is None


def test_a_query_may_be_little_but_a_time():
    only = [
        "what did we work on yesterday?",
        "What's on tomorrow?",
        "what happened between May 1 and May 7",
        "昨日は何をした？",
        "来週の予定は？",
        "Was habe ich gestern gemacht?",
    ]
    others = ["what did I eat yesterday?", "what did we work on?", "昨日のランチは？", "昨日は何を食べた？"]
    assert [
        query for query in only + others if names_only_a_time(query, cues_of(query), languages_of(query))
    ] == only
