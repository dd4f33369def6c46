import pytest

from nearfar.text.analysis import analyse
from nearfar.text.detection import languages_of
from nearfar.text.language import CODES, language
from nearfar.text.speakers import Names
from nearfar.text.time_rules import time_rules
from nearfar.text.traits import Trait
from nearfar.text.wording import framing, read_wording, voice_asked_for


def wording(query):
    return read_wording(query, languages_of(query))


def voice(query):
    return voice_asked_for(query, languages_of(query))


def named(query, *names):
    speakers = dict(enumerate(names, 1))
    mentions = Names(speakers).mentions(query, languages_of(query), speakers)
    return [speakers[code] for mention in mentions for code in mention.speakers]


@pytest.mark.parametrize(
    "query",
    [
        "Will I need a visa?",
        "may I ask",
        "a trip in May",
        "pay the bill",
        "Mark the task as done",
        "user table",
    ],
)
def test_a_common_word_is_not_taken_for_a_speaker(query):
    assert named(query, "Will", "May", "Bill", "Mark", "user") == []


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("林さんは何と言った？", ["林"]),
        ("森林の写真", []),
        ("Aliceは何が好き？", ["Alice"]),
        ("Willの好きなお茶", ["Will"]),
        ("アシスタントは何と言った？", ["assistant"]),
        ("アシスタントの求人", []),
    ],
)
def test_a_japanese_query_names_its_speaker(query, expected):
    assert named(query, "林", "Alice", "Will", "assistant") == expected


def test_wording_is_read_only_where_it_is_plain():
    assert not wording("Was ist meine Lieblingsfarbe?").asks_what_happened
    assert not wording("what did we eat when it rained").asks_when
    assert not wording("いつも飲むお茶").asks_when
    assert wording("今日の名前は").tense is None
    assert voice("what did I decide in our last chat") is None
    assert voice("can you find my keys") == "asker"


def test_japanese_has_every_rule_that_english_has():
    english, japanese = language("en").data, language("ja").data
    # A Japanese name is known by what follows it, and its words for time come from its tables.
    assert english["wording"].keys() - japanese["wording"].keys() == {
        "before_a_name",
        "before_a_word",
        "time_word",
    }
    assert english["time"].keys() - japanese["time"].keys() == {"period"}
    assert wording("いつ京都に行きましたか").asks_when
    assert wording("どこで財布を買った？").asks_what_happened
    assert [wording(query).tense for query in ("以前の住所は？", "今の住所は？")] == ["past", "present"]
    assert [
        voice(query) for query in ("私のカメラは？", "勧めてくれたカメラは？", "私はどうすればいい？")
    ] == [
        "asker",
        "assistant",
        None,
    ]
    assert framing("住所を教えて", languages_of("住所を教えて")) == ["教えて"]


@pytest.mark.parametrize(
    "query", ["Wann ist mein Termin jetzt?", "¿Cuándo es mi cita ahora?", "Когда у меня сейчас приём?"]
)
def test_other_languages_ask_when_and_about_now(query):
    assert (wording(query).asks_when, wording(query).tense, voice(query)) == (True, "present", "asker")


@pytest.mark.parametrize(
    ("text", "traits"),
    [
        ("The sky is blue", Trait(0)),
        ("what is the dog called", Trait.QUESTION),
        ("What a view.", Trait(0)),
        ("I moved two weeks ago", Trait.FIRST_PERSON | Trait.CHANGE | Trait.NUMBER | Trait.TIME_WORD),
        ("犬の名前は何ですか。", Trait.QUESTION),
        ("私は先週、三人で引っ越した", Trait.FIRST_PERSON | Trait.CHANGE | Trait.NUMBER | Trait.TIME_WORD),
        ("wo ist der Schlüssel", Trait.QUESTION),
        ("Ich bin gestern umgezogen", Trait.FIRST_PERSON | Trait.CHANGE | Trait.TIME_WORD),
    ],
)
def test_a_memory_has_the_traits_of_its_words(text, traits):
    assert analyse([text]).traits.tolist() == [traits]


@pytest.mark.parametrize("code", CODES)
def test_a_language_file_is_complete_and_its_patterns_compile(code):
    each = language(code)
    assert each.data["wording"].keys() >= {"question", "when", "earlier", "present", "myself", "change"}
    assert not any(each.pattern(rule).search("") for rule in each.data["wording"])
    rules = time_rules(each)
    assert not any(rule.pattern.search("") for rule in rules.rules)
    assert set(rules.months.values()) in (set(), set(range(1, 13)))
    assert set(rules.weekdays.values()) in (set(), set(range(7)))
    assert ("day", 1) in rules.periods.values()
