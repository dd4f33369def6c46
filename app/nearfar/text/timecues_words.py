"""The words that name a time, by language. All are written as they stand after NFKC and case folding."""

from typing import Literal

Unit = Literal["day", "week", "weekend", "month", "year"]

# A calendar period, and how many of them back it lies.
_PERIODS: dict[tuple[Unit, int], str] = {
    ("day", 0): "today|tonight|this morning|this afternoon|this evening|heute|hoy|aujourd'hui"
    "|今日|本日|今朝|今天|오늘",
    ("day", 1): "yesterday|last night|gestern|ayer|anoche|hier soir|hier matin|ontem"
    "|昨日|きのう|昨夜|昨晩|昨天|昨晚|어제",
    ("day", 2): "day before yesterday|vorgestern|anteayer|avant-hier|anteontem|一昨日|おととい|前天|그저께",
    ("week", 0): "this week|diese woche|dieser woche|esta semana|cette semaine"
    "|今週|本周|这周|這週|이번 주|이번주",
    ("week", 1): "last week|previous week|letzte woche|letzten woche|semana pasada|semaine dernière"
    "|semana passada|先週|上周|上週|上星期|上个星期|지난주|지난 주",
    ("week", 2): "week before last|vorletzte woche|先々週|上上周",
    ("weekend", 1): "last weekend|past weekend|letztes wochenende|fin de semana pasado|week-end dernier"
    "|先週末|上周末|지난 주말|지난주말",
    ("month", 0): "this month|diesen monat|este mes|ce mois-ci|今月|本月|这个月|這個月|이번 달|이번달",
    ("month", 1): "last month|previous month|letzten monat|mes pasado|mois dernier|mês passado"
    "|先月|上个月|上個月|지난달|지난 달",
    ("month", 2): "month before last|先々月|上上个月",
    ("year", 0): "this year|dieses jahr|este año|cette année|今年|올해",
    ("year", 1): "last year|previous year|letztes jahr|año pasado|année dernière|an dernier|ano passado"
    "|去年|昨年|작년",
    ("year", 2): "year before last|一昨年|おととし|재작년",
}
PERIODS = {phrase: period for period, phrases in _PERIODS.items() for phrase in phrases.split("|")}

_UNITS: dict[Unit, str] = {
    "day": "day|days|tag|tagen|día|días|jour|jours|日|天|일",
    "week": "week|weeks|woche|wochen|semana|semanas|semaine|semaines|週間|週|周|个星期|星期|주일|주",
    "month": "month|months|monat|monaten|mes|meses|mois|ヶ月|ケ月|か月|カ月|ヵ月|个月|個月|개월|달",
    "year": "year|years|jahr|jahren|año|años|an|ans|年|년",
}
UNITS = {word: unit for unit, words in _UNITS.items() for word in words.split("|")}
DAYS_IN: dict[Unit, float] = {"day": 1, "week": 7, "month": 30.44, "year": 365.25}


def _numbered(names: str, first: int = 1) -> dict[str, int]:
    return {word: n for n, words in enumerate(names.split(), first) for word in words.split("|")}


COUNTS = _numbered(
    "a|an|one|einem|einer|un|una|une|一 two|zwei|dos|deux|二|两|兩 three|drei|tres|trois|三"
    " four|vier|cuatro|quatre|四 five|fünf|cinco|cinq|五 six|sechs|seis|六 seven|七 eight|八 nine|九 ten|十"
    " eleven|十一 twelve|十二"
)
# Taken for three, give or take two.
VAGUE_COUNTS = ("a few", "few", "a couple of", "couple of", "a couple", "several", "数", "几", "幾", "몇")

MONTHS = _numbered(
    "january|jan february|feb march|mar april|apr may june|jun july|jul august|aug"
    " september|sept|sep october|oct november|nov december|dec"
)
WEEKDAYS = _numbered("monday|月 tuesday|火 wednesday|水 thursday|木 friday|金 saturday|土 sunday|日", 0)
# The month in which each begins, in the northern hemisphere.
SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
