"""The inspector in Chromium, against real servers."""

import os
import re
import shutil
from urllib.parse import quote, urlsplit

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import Server

pytestmark = pytest.mark.browser

SAMPLE = "inspector-sample"
KEY = "nf_" + "5a" * 32
NO_PUSH_OUT = "No far row won a place, so nothing was pushed out."
RESULTS = "#results .content"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "Chromium was not found: install it, or set CHROMIUM to its path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="module")
def http(server):
    hooks = {"response": [httpx.Response.raise_for_status]}
    with httpx.Client(base_url=server.url, trust_env=False, event_hooks=hooks, timeout=30) as client:
        yield client


@pytest.fixture
def page(browser):
    """Fails the test on a script error or on anything that the page's policy blocked."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(10_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        yield page
    assert faults == []


@pytest.fixture
def empty(http):
    while namespaces := http.get("/namespaces").json()["namespaces"]:
        for namespace in namespaces:
            http.delete(f"/namespaces/{quote(namespace['name'])}")


@pytest.fixture
def sample(page, server, empty):
    page.goto(server.url)
    page.get_by_role("button", name="Load the sample").click()
    expect(page.locator(RESULTS)).to_have_count(5)
    return page


def ask(page, namespace, query):
    page.get_by_label("Namespace").fill(namespace)
    page.get_by_label("Query").fill(query)
    page.keyboard.press("Enter")


def explained(page, http, **settings):
    question = {"namespace": SAMPLE, "query": page.get_by_label("Query").input_value(), "limit": 5}
    return http.post("/recall", json=question | settings | {"explain": True}).json()


def contents(answer):
    return [result["content"] for result in answer["results"]]


def fits_its_width(page):
    return page.locator("html").evaluate("root => root.scrollWidth <= root.clientWidth")


def test_the_sample_is_written_only_when_asked_for(page, server, http, empty):
    page.goto(server.url)
    expect(page.get_by_role("button", name="Load the sample")).to_be_focused()
    assert http.get("/namespaces").json()["namespaces"] == []

    page.keyboard.press("Enter")
    expect(page.locator("#pushed-out .content").first).to_be_visible()
    assert http.get(f"/namespaces/{SAMPLE}").json()["settings"] == {"window": 12}


def test_the_page_shows_what_the_api_explains(sample, http):
    answer = explained(sample, http)
    explain = answer["explain"]
    memories = http.get("/memories", params={"namespace": SAMPLE, "limit": 100}).json()["memories"]
    text = {memory["id"]: memory["content"] for memory in memories}

    expect(sample.locator(RESULTS)).to_have_text(contents(answer))
    for arm, rows in explain["lists"].items():
        expect(sample.locator(f"#{arm}-list .content")).to_have_text([text[row["id"]] for row in rows[:8]])
    assert explain["pushed_out"]
    expect(sample.locator("#pushed-out .content")).to_have_text([text[id_] for id_ in explain["pushed_out"]])
    named = re.findall(r"#(\d+)", sample.locator("#pushed-out h3").inner_text())
    assert [answer["results"][int(place) - 1]["id"] for place in named] == explain["displacers"]
    expect(sample.locator("#w")).to_have_attribute("aria-valuetext", f"{answer['settings']['w']:.2f}")

    marks = [sample.locator(".plot").get_by_text(str(place)).bounding_box() for place in range(1, 6)]
    oldest_first = sorted(range(5), key=lambda at: -answer["results"][at]["position"])
    assert sorted(range(5), key=lambda at: marks[at]["x"]) == oldest_first
    assert [mark["y"] for mark in marks] == sorted(mark["y"] for mark in marks)


def test_the_lists_are_filled_by_one_request(sample):
    paths = []
    sample.on("request", lambda request: paths.append(urlsplit(request.url).path))
    sample.get_by_label("Query").fill("bike")
    sample.keyboard.press("Enter")
    expect(sample.locator(RESULTS).first).to_contain_text("bike")
    assert paths == ["/namespaces", "/recall", "/memories/get"]


@pytest.mark.parametrize("fusion", ["absolute", "rrf", "relative"])
def test_the_parts_shown_make_the_score_shown(sample, http, fusion):
    http.patch(f"/namespaces/{SAMPLE}", json={"settings": {"fusion": fusion}})
    sample.reload()
    expect(sample.locator("#method")).to_contain_text(fusion)
    expect(sample.locator(RESULTS)).to_have_count(5)
    for row in sample.locator("#results li").all():
        added, _, prior = row.locator(".sum").inner_text().replace("− ", "-").partition("×")
        total = sum(map(float, re.findall(r"-?\d\.\d+", added))) * float(prior.split()[0] if prior else 1)
        assert total == pytest.approx(float(row.locator(".score").inner_text()), rel=0.02)


def test_each_slider_works_by_keyboard_and_saves_nothing(sample, http):
    before = sample.locator("#verdict").inner_text()
    moves = [
        ("w", "Home", NO_PUSH_OUT),
        ("reach", "Home", NO_PUSH_OUT),
        ("far_limit", "Home", NO_PUSH_OUT),
        ("window", "End", "Every row is near. Drag the window down to make some far."),
    ]
    sample.get_by_role("button", name="Recall").focus()
    for name, key, verdict in moves:
        sample.keyboard.press("Tab")
        expect(sample.locator(f"#{name}")).to_be_focused()
        sample.keyboard.press(key)
        expect(sample.locator("#verdict")).to_have_text(verdict)
        expect(sample.locator("#pushed-out")).to_be_hidden()
        sample.get_by_role("button", name="Reset").press("Enter")
        expect(sample.locator("#verdict")).to_have_text(before)
        sample.locator(f"#{name}").focus()
    assert http.get(f"/namespaces/{SAMPLE}").json()["settings"] == {"window": 12}


def test_a_drag_makes_one_recall_when_it_rests(sample):
    sent = []
    sample.on("request", lambda call: call.url.endswith("/recall") and sent.append(call.post_data_json))
    sample.clock.install(time=0)
    sample.clock.pause_at(60)
    track = sample.locator("#w").bounding_box()
    sample.mouse.move(track["x"] + track["width"] * 0.8, middle := track["y"] + track["height"] / 2)
    sample.mouse.down()
    for share in (0.6, 0.4, 0.2, 0):
        sample.mouse.move(track["x"] + track["width"] * share, middle)
        sample.clock.run_for(100)
    sample.mouse.up()
    sample.clock.resume()

    expect(sample.locator("#verdict")).to_have_text(NO_PUSH_OUT)
    assert [body["w"] for body in sent] == [0]
    assert sent[0].keys() == {"namespace", "query", "limit", "explain", "w"}


def test_a_late_answer_never_replaces_a_newer_one(sample, http):
    held, ended = [], []
    sample.route("**/recall", lambda route: held.append(route), times=1)
    with sample.expect_request("**/recall") as slow:
        sample.locator("#w").press("Home")
    for event in ("requestfinished", "requestfailed"):
        sample.on(event, lambda request: ended.append(request))
    sample.locator("#w").press("End")
    newer = contents(explained(sample, http, w=1))
    expect(sample.locator("#recall")).to_have_attribute("aria-busy", "false")

    held[0].continue_()
    sample.wait_for_timeout(500)
    assert slow.value in ended
    assert sample.locator(RESULTS).all_inner_texts() == newer
    expect(sample.get_by_role("alert")).to_be_hidden()


def test_results_on_one_spot_of_a_long_history_share_a_mark(sample, http):
    notes = [{"content": "I saw a heron." if at < 2 else "Nothing new."} for at in range(250)]
    http.post("/memories/batch", json={"namespace": "long", "memories": notes})
    ask(sample, "long", "heron")
    expect(sample.locator(".plot").get_by_text("1, 2")).to_be_visible()


def test_stored_markup_and_odd_names_stay_text(page, server, http, empty):
    markup = '<img src=x onerror="document.title=1"><b>fern</b> &amp;'
    namespace = "<i>a&b=c #1 日本"
    ids = ["a/b?c#d%20", "<u>", "..", "newest"]
    memories = [{"id": id_, "content": f"{markup} {at}", "speaker": "<hr>"} for at, id_ in enumerate(ids)]
    http.post("/memories/batch", json={"namespace": namespace, "memories": memories})
    page.goto(server.url)
    expect(page.get_by_label("Namespace")).to_have_value(namespace)
    page.get_by_label("Limit", exact=True).fill("1")
    ask(page, namespace, f"{markup} 3")

    expect(page.locator(RESULTS)).to_have_text([f"{markup} 3"])
    listed = set(page.locator("#near-list .content").all_inner_texts())
    assert listed == {f"{markup} {at}" for at in range(4)}
    expect(page.locator("#results .facts")).to_contain_text("<hr>")
    expect(page.locator("main img, main hr, main u")).to_have_count(0)
    http.post("/memories/delete", json={"namespace": namespace, "ids": ids})
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_have_text("This namespace holds no memories.")


def test_a_namespace_is_found_by_its_first_letters(page, server, http, empty):
    for number in range(60):
        http.patch(f"/namespaces/agent-{number:02}", json={"settings": {"window": 5}})
    http.post("/memories", json={"namespace": "zebra", "content": "I swam in the lake yesterday."})
    page.goto(server.url)
    expect(page.locator("#namespaces option")).to_have_count(50)
    page.get_by_label("Namespace").press_sequentially("ze")
    expect(page.locator("#namespaces option")).to_have_count(1)
    expect(page.locator("#namespaces option")).to_have_attribute("value", "zebra")

    ask(page, "ze", "swim")
    expect(page.get_by_role("alert")).to_contain_text("No namespace that you may read is named “ze”")
    ask(page, "zebra", "What did I do yesterday?")
    expect(page.locator(RESULTS)).to_have_text(["I swam in the lake yesterday."])
    expect(page.locator("#remarks")).to_contain_text("“yesterday” was read as")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_it_fits_a_narrow_screen_and_follows_the_colour_scheme(sample, http):
    http.post("/memories", json={"namespace": SAMPLE, "content": "tomato " + "x" * 900, "speaker": "y" * 200})
    sample.set_viewport_size({"width": 320, "height": 640})
    ask(sample, SAMPLE, "tomato " + "x" * 900)
    expect(sample.locator(RESULTS).first).to_contain_text("xxx…")
    assert fits_its_width(sample)

    for scheme, colour in (("light", "rgb(246, 245, 241)"), ("dark", "rgb(20, 23, 26)")):
        sample.emulate_media(color_scheme=scheme)
        expect(sample.locator("body")).to_have_css("background-color", colour)


def test_a_key_is_asked_for_and_an_outage_is_explained(page, tmp_path):
    (tmp_path / "key").write_text(KEY)
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    field, alert = page.get_by_label("Key", exact=True), page.get_by_role("alert")
    with Server(admin_key_file=tmp_path / "key") as keyed:
        page.goto(keyed.url)
        for wrong in ("nf_" + "0" * 64, "“pasted with quotes”"):
            page.reload()
            expect(field).to_be_focused()
            expect(alert).to_be_hidden()
            field.fill(wrong)
            field.press("Enter")
            expect(alert).to_contain_text("unknown or revoked. Paste a live one")
        field.fill(f" {KEY} ")
        field.press("Enter")
        page.get_by_role("button", name="Load the sample").click()
        expect(page.locator(RESULTS)).to_have_count(5)
        page.reload()
        expect(page.locator(RESULTS)).to_have_count(5)

        page.get_by_role("button", name="Forget key").click()
        field.fill(KEY)
        field.press("Enter")
        expect(page.locator(RESULTS)).to_have_count(5)

        page.context.set_offline(True)
        page.locator("#w").press("Home")
        expect(alert).to_be_visible()
        page.context.set_offline(False)
        page.get_by_role("button", name="Try again").click()
        expect(page.locator("#verdict")).to_have_text(NO_PUSH_OUT)
        expect(alert).to_be_hidden()

        keyed.kill()
        page.locator("#w").press("End")
        expect(alert).to_contain_text("Check that “nearfar serve” is running")
    assert all(address.startswith(keyed.url) and KEY not in address for address in addresses)
