"""However a thing is spelt, its memory comes first. Every vector is the same, so only the words decide."""

import pytest

from tests.support.harness import OWN_VECTORS, Running, axis, ids


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    running = Running(data_dir=tmp_path_factory.mktemp("spellings"), **OWN_VECTORS)
    yield running
    running.stop()


@pytest.fixture
def ask(service, request):
    """Stores the texts, oldest first, so that the first loses any tie."""
    namespace = f"case-{abs(hash(request.node.name))}"

    def store_and_ask(query, *texts, **fields):
        rows = [
            {"id": str(at), "content": text, "vector": axis(1), "timestamp": "2024-01-10T09:00:00Z"}
            for at, text in enumerate(texts)
        ]
        service.load(rows, namespace=namespace)
        return service.recall(query, vector=axis(1), namespace=namespace, explain=True, **fields)

    return store_and_ask


def matched(answer):
    return [row["id"] for row in answer["explain"]["lists"]["lexical"]]


CODE = [
    ("retry budget", "Set maxRetryBudget to 5", "The travel budget is 5"),
    ("maxRetryBudget", "The max retry budget is 5", "The travel budget is 5"),
    ("get_user_profile", "getUserProfile is slow", "Get the user a profile"),
    ("GetUserProfile", "get_user_profile is slow", "Get the user a profile"),
    ("MAX_POOL_SIZE", "api.maxPoolSize was raised", "The pool size is at its max"),
    ("http server", "HTTPServer leaks sockets", "The mail server leaks"),
    ("javascript", "She writes JavaScript", "She writes Java"),
    ("JavaScript", "she writes javascript", "she writes java"),
    ("wifi password", "The Wi-Fi password is tulip", "The bank password"),
    ("commit b924da5f3c1e", "Fixed in commit b924da5", "Fixed in commit b924db1"),
    ("commit b924da5", "Fixed in commit b924da5f3c1e77", "Fixed in commit a924da5"),
    ("zx4471", "Order ZX-4471 shipped", "Order ZX-4417 shipped"),
]
PATHS = [
    (r"src\cart\session.py", "Edited src/cart/session.py", "Edited src/session/cart.py"),
    ("cart/session.py", r"Edited C:\src\cart\session.py", "Edited src/session/cart.py"),
    ("config.yaml", "See /srv/app/deploy/config.yaml", "The config is in yaml"),
    ("/srv/app/config.yaml", "Edited config.yaml", "Edited yaml config"),
    ("session.py", "Fails at src/session.py:42", "The py session"),
]
NUMBERS = [
    ("32 GB", "The laptop has 32GB", "The laptop has 16 GB"),
    ("32GB", "The laptop has 32 GB", "The laptop has 16GB"),
    ("18,900", "The car cost 18900", "The bike cost 900"),
    ("18900", "The car cost $18,900.", "The bike cost 900"),
    ("1250000", "Das Haus kostet 1.250.000 Euro", "Das Auto kostet 250 Euro"),
    ("18900", "Le prix est de 18\u202f900 euros", "Le prix est de 900 euros"),
    ("v2.15.0", "We run 2.15.0", "We run v2.0.15"),
    ("2.15", "We run v2.15.3", "We run 15.2"),
    ("غرفة 305", "غرفة ٣٠٥", "غرفة ٤١٢"),
]
SYMBOLS = [
    ("C#", "The tool is in C#.", "We sit in row C"),
    ("C++", "The tool is in C/C++", "The tool is in C#"),
    ("row C", "We sit in row C", "The row code is C++"),
    ("Disney", "We pay for Disney+", "We pay for Netflix"),
    ("🐛", "Login 🐛", "Login 🔥"),
    ("👍", "Lunch 👍🏽", "Lunch 👎🏽"),
    ("🇯🇵 trip", "Trip🇯🇵", "Trip🇵🇪"),
]
NAMES = [
    ("What does Will like to drink?", "Will likes to drink oolong", "Tom likes to drink cider"),
    ("what does will like", "Will likes oolong", "Tom will like cider"),
    ("Will", "Will likes oolong", "Will you come?"),
    ("Plan A", "Plan A is the train", "A plan B is the bus"),
    ("what is plan a?", "Plan A is the train", "Plan B is the bus"),
    ("the WHO office", "The WHO office is shut", "Ask who has the office"),
    ("who runs IT", "IT is run by Priya", "Tom runs it"),
]
LETTERS = [
    ("Soren", "Søren called", "Karen called"),
    ("Lodz", "Moja siostra wraca do miasta Łódź", "Moja siostra wraca"),
    ("Łódź", "Flew to Lodz", "Flew to Lyon"),
    ("cancion", "Mi canción favorita es esta", "Mi comida favorita es esta"),
    ("strasse", "Ich wohne in der Straße", "Ich wohne in der Stadt"),
    ("istanbul", "İSTANBUL çok güzel", "Ankara çok güzel"),
    ("りんご", "リンゴが好き", "みかんが好き"),
    ("ネコ", "ねこを飼っている", "いぬを飼っている"),
    ("ねこ", "ﾈｺを飼っている", "いぬを飼っている"),
]
WORD_FORMS = [
    ("Termin", "Zahnarzttermin am Montag", "Besprechung am Montag"),
    ("Geburtstag", "Kindergeburtstag", "Kindergarten"),
    ("Zahnarzt", "Ich habe einen Zahnarzttermin", "Ich habe einen Hund"),
    ("Wann ist der Zahnarzttermin?", "Der Termin ist am Montag", "Das Essen ist am Montag"),
    ("afspraak", "Ik heb een tandartsafspraak", "Ik heb een fiets"),
    ("врач", "Завтра иду к врачу", "Завтра иду к другу"),
    ("У меня есть собака?", "Я гуляю с собакой каждое утро.", "У меня аллергия на орехи."),
    ("Häuser", "Das ist mein Haus", "Das ist mein Auto"),
    ("Wo sind meine Katzen?", "Katze füttern", "Wo sind meine Schuhe?"),
    ("chevaux", "Je monte mon cheval", "Je monte mon escalier"),
    ("私の猫は何歳ですか", "猫は三歳になった", "私の趣味は何ですか"),
    ("제 고양이는 어디에 있나요", "고양이가 집에 있다", "제 가방은 어디에 있나요"),
    # The memory is taken for German, in which this is a stop word.
    ("hat", "Der neue hat ist rot", "Der neue cap ist rot"),
    ("where are the meetings", "Das ist für das meeting", "Das ist für das Essen"),
]
TYPOS = [
    ("lisinoprl dose", "The lisinopril dose is 10 mg", "The aspirin dose"),
    ("kuberentes", "We run Kubernetes", "We run Nomad"),
    ("restaurnat", "The restaurant was shut", "The museum was shut"),
    ("Schwarzeneger", "Met Schwarzenegger", "Met Stallone"),
    ("amoxicillin", "Took amoxicilin", "Took aspirin"),
    ("парацитамол", "Я принимаю парацетамол", "Я принимаю аспирин"),
]


@pytest.mark.parametrize(
    ("query", "wanted", "rival"), CODE + PATHS + NUMBERS + SYMBOLS + NAMES + LETTERS + WORD_FORMS + TYPOS
)
def test_the_memory_comes_before_its_rival(ask, query, wanted, rival):
    # Longer than its rival, so that it cannot win by being short.
    assert ids(ask(query, f"{wanted} (77, 88)", rival, "Buy limes"))[0] == "0"


def test_a_word_that_some_memory_holds_is_no_typo(ask):
    assert matched(ask("planet", "A planet", "A plant")) == ["0"]


def test_a_common_word_is_not_what_a_typo_stands_for(ask):
    assert matched(ask("planet", *(f"Water the plant {n}" for n in range(8)))) == []


def test_a_word_counts_for_more_alone_than_in_a_compound(ask):
    assert matched(ask("Termin", "Das ist der Termin", "Das ist der Zahnarzttermin")) == ["0", "1"]


def test_a_long_name_does_not_drown_the_rest_of_a_query_without_spaces(ask):
    about = [f"インターナショナルプロジェクト第{number}回" for number in range(6)]
    others = [f"会議第{number}回" for number in range(100)]
    answer = ask("インターナショナルプロジェクト 予算", "予算は三億円", *about, *others)
    assert ids(answer)[0] == "0"


def test_capitals_on_every_word_of_a_query_do_not_lower_its_scores(ask):
    plain, titled = (
        ask(query, "The rent is due") for query in ("when is the rent due", "When Is The Rent Due")
    )
    assert plain["results"][0]["score"] == titled["results"][0]["score"]


def test_a_language_whose_memories_are_gone_is_not_tried(start_embedded):
    """Or a replica that has compacted its index would answer otherwise than one that has not."""
    service = start_embedded(**OWN_VECTORS)
    texts = {"keyword": "Hund", "german": "Das ist mein Auto"}
    service.load([{"id": id_, "content": text, "vector": axis(1)} for id_, text in texts.items()])
    assert matched(service.recall("Hunden", vector=axis(1), explain=True)) == ["keyword"]
    service.call("DELETE", "/memories/german")
    assert matched(service.recall("Hunden", vector=axis(1), explain=True)) == []
