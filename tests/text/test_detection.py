import subprocess
import sys

import pytest

from nearfar.text.detection import is_english, languages_of
from nearfar.text.language import CODES, ENGLISH, language

# One everyday sentence for each language file.
SENTENCES = {
    "ar": "أنا أعيش في القاهرة مع أختي",
    "ca": "El meu germà viu a Girona amb els pares",
    "cs": "Moje sestra bydlí v Brně a má dvě kočky",
    "da": "Jeg hedder Lars og bor i Aarhus",
    "de": "Meine Schwester wohnt in Köln",
    "el": "Η αδελφή μου μένει στην Αθήνα",
    "en": "My sister lives in Leeds",
    "eo": "Mia fratino loĝas en Parizo",
    "es": "Mi hermana vive en Sevilla y tiene dos gatos",
    "et": "Minu õde elab Tartus ja tal on kass",
    "eu": "Nire arreba Bilbon bizi da",
    "fa": "خواهر من در تهران زندگی می‌کند",
    "fi": "Minulla on kaksi kissaa",
    "fr": "J'habite à Lyon avec ma sœur",
    "ga": "Tá cat agus madra agam",
    "hi": "मेरी बहन दिल्ली में रहती है",
    "hu": "A nővérem Szegeden lakik és van egy macskája",
    "hy": "Իմ քույրը ապրում է Երևանում",
    "id": "Saya tinggal di Bandung dengan kakak",
    "it": "Mia sorella abita a Torino e ha due gatti",
    "ja": "姉は京都に住んでいます",
    "ko": "언니는 부산에 살아요",
    "lt": "Mano sesuo gyvena Kaune ir turi katę",
    "ne": "मेरो दिदी पोखरामा बस्नुहुन्छ",
    "nl": "Mijn zus woont in Utrecht",
    "no": "Søsteren min heter Kari og bor i Bergen sammen med meg",
    "pl": "Moja siostra mieszka w Łodzi",
    "pt": "Minha irmã mora no Porto",
    "ro": "Sora mea locuiește în Cluj",
    "ru": "Моя сестра живёт в Казани",
    "sr": "Моја сестра живи у Нишу",
    "st": "Ke dula Maseru le ausi wa ka",
    "sv": "Jag har en syster som bor i Malmö",
    "ta": "என் அக்கா சென்னையில் வசிக்கிறார்",
    "tr": "Ablam İzmir'de yaşıyor ve bir kedisi var",
    "yi": "מיין שוועסטער וווינט אין ניו יארק",
    "zh": "我姐姐住在上海",
}


@pytest.mark.parametrize("code", CODES)
def test_a_short_sentence_shows_its_language(code):
    assert language(code) in languages_of(SENTENCES[code])
    assert is_english(SENTENCES[code]) == (code == "en")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Buy limes",
        "Ben likes soy milk",
        "son plays tag",
        "mail Marta",
        "1 tsp vanilla extract",
        "See ya, Calvin! Catch ya later.",
        "Flight to Los Angeles via Las Vegas",
        "Søren and José met at the café",
        "AI vs. CI, per Dan",
        "de facto standard",
        "os.path.join(dir, 'bin')",
        "del cache[k]; var el = ui.get(id)",
        "ERROR 2024-05-01 pod/api-7f9 OOMKilled",
        "α = 0.5 🎉",
        "What does the word setsunai (切ない) mean?",
    ],
)
def test_notes_names_and_code_count_as_english(text):
    assert is_english(text)


@pytest.mark.parametrize(
    "text",
    [
        "猫",
        "先週の team meeting",
        "Frühstück",
        "собака",
        "मेरी चाबी",
        "gastos de vivienda",
        "ฉันชอบแมว",
        "Tôi sống ở Hà Nội",
    ],
)
def test_a_word_or_a_script_with_no_file_can_be_foreign(text):
    assert not is_english(text)


def test_no_other_language_has_one_of_the_words_that_settle_for_english():
    others = set().union(*(language(code).stop_words for code in CODES if code != "en"))
    assert others.isdisjoint(ENGLISH.words("telltales"))


def test_plain_english_reads_no_other_languages_file():
    script = (
        "from nearfar.text import analysis, language; analysis.analyse(['What is the rent?']);"
        "print(*sorted(language._loaded))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["en", "und"]
