"""The dashboards' own queries, put to a real Prometheus that scrapes the service under traffic."""

import math
import re
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from string import Template

import httpx
import pytest
import yaml

from tests.deployment.programs import ROOT, debian_program, run
from tests.deployment.prometheus import DASHBOARDS, Prometheus, Viewer, dashboards, panels
from tests.support.harness import OWN_VECTORS, vectors
from tests.support.servers import Server

WINDOW = 20
SETTINGS = [
    ("absolute", "false", "0.75"),
    ("absolute", "true", "0.75"),
    ("absolute", "false", "1"),
    ("absolute", "false", "0"),
    ("rrf", "false", "1"),
]


@dataclass
class Traffic:
    """What the responses said, by fusion, `rerank` and `w`."""

    viewer: Viewer
    recalls: Counter = field(default_factory=Counter)
    pushed_out: Counter = field(default_factory=Counter)
    near: Counter = field(default_factory=Counter)
    far: Counter = field(default_factory=Counter)
    helped: Counter = field(default_factory=Counter)

    def send(self, client, rounds):
        for number, vector in enumerate(vectors(rounds, seed=rounds)):
            client.post("/memories", json={"content": "a note", "vector": vector, "namespace": "other"})
            for fusion, rerank, w in SETTINGS:
                headers = {"X-Recall-Fusion": fusion, "X-Recall-Rerank": rerank, "X-Recall-W": w}
                asked = {"query": f"topic{number % 7}", "vector": vector}
                answer = client.post("/recall", json=asked, headers=headers).json()
                used = answer["results"][: number % 4]
                feedback = {"recall_id": answer["recall_id"], "used": [result["id"] for result in used]}
                client.post("/feedback", json=feedback).raise_for_status()
                self.recalls[fusion, rerank, w] += 1
                self.pushed_out[fusion, rerank, w] += answer["pushed_out"]
                self.helped[fusion, rerank, w] += bool(used)
                self.near[fusion, rerank, w] += any(result["position"] < WINDOW for result in used)
                self.far[fusion, rerank, w] += any(result["position"] >= WINDOW for result in used)
            time.sleep(0.05)


@pytest.fixture(scope="module")
def traffic():
    """Its settings first appear between two scrapes, and the service restarts half way."""
    with (
        Server(window=WINDOW, **OWN_VECTORS) as server,
        Prometheus(server.port) as prometheus,
        httpx.Client(base_url=server.url, trust_env=False, timeout=30) as client,
    ):
        traffic = Traffic(Viewer(prometheus.url))
        rows = [{"content": f"topic{n % 7} note {n}", "vector": v} for n, v in enumerate(vectors(200))]
        client.post("/memories/batch", json={"memories": rows}).raise_for_status()
        traffic.viewer.wait_for_scrapes()
        traffic.send(client, 30)
        traffic.viewer.wait_for_scrapes()
        server.restart()
        traffic.send(client, 12)
        traffic.viewer.wait_for_scrapes()
        yield traffic


def test_the_committed_json_is_what_the_generator_writes(tmp_path):
    run(sys.executable, ROOT / "docker" / "grafana" / "build_dashboards.py", tmp_path)
    written, committed = (
        {p.name: p.read_text() for p in folder.iterdir()} for folder in (tmp_path, DASHBOARDS)
    )
    assert written == committed, "run `make dashboards`"


@pytest.mark.parametrize("board", dashboards(), ids=lambda board: board["uid"])
def test_no_panels_overlap(board):
    places = [panel["gridPos"] for panel in board["panels"]]
    cells = [(p["x"] + x, p["y"] + y) for p in places for x in range(p["w"]) for y in range(p["h"])]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) < 24


@pytest.mark.parametrize("panel", panels(), ids=lambda panel: panel["title"])
def test_every_query_returns_numbers_with_the_labels_that_its_legend_names(traffic, panel):
    assert panel["targets"]
    for target in panel["targets"]:
        found = traffic.viewer.ask(target)
        assert found, target["expr"]
        for series in found:
            assert all(math.isfinite(float(value)) for _, value in series.get("values") or [series["value"]])
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(series["metric"])


def test_every_variable_has_values_to_choose(traffic):
    variables = [each for board in dashboards() for each in board["templating"]["list"]]
    for variable in (each for each in variables if each["type"] == "query"):
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert traffic.viewer.api(f"label/{label}/values", **{"match[]": metric})


def test_the_push_out_panel_equals_the_sum_in_the_responses(traffic):
    assert traffic.pushed_out["absolute", "false", "1"] > traffic.pushed_out["absolute", "false", "0.75"] > 0
    assert traffic.viewer.read("Rows pushed out") == {(): traffic.pushed_out.total()}
    assert traffic.viewer.read("Recalls") == {(): traffic.recalls.total()}
    for fusion, rerank, w in SETTINGS:
        shown = traffic.viewer.read("Rows pushed out", fusion=fusion, rerank=rerank, w=w)
        assert shown == {(): traffic.pushed_out[fusion, rerank, w]}


@pytest.mark.parametrize(
    ("title", "counted"),
    [
        ("Push-outs per recall", "pushed_out"),
        ("Recalls that helped", "helped"),
        ("Helped, near", "near"),
        ("Helped, far", "far"),
    ],
)
def test_settings_are_compared_by_their_true_shares(traffic, title, counted):
    shares = {setting: getattr(traffic, counted)[setting] / traffic.recalls[setting] for setting in SETTINGS}
    assert any(shares.values())
    assert traffic.viewer.read(title) == pytest.approx(shares)


def test_the_margin_of_error_is_that_of_a_share(traffic):
    count = traffic.recalls[SETTINGS[0]]
    share = traffic.helped[SETTINGS[0]] / count
    margin = 1.96 * math.sqrt(share * (1 - share) / count)
    assert traffic.viewer.read("Margin of error")[SETTINGS[0]] == pytest.approx(margin)


@pytest.mark.parametrize(
    ("counter", "started", "expected"),
    [
        pytest.param("5 5 7 7 9", "1 1 1 1 1", 4, id="steady"),
        pytest.param("_ _ 7 7 9", "1 1 1 1 1", 9, id="new series"),
        pytest.param("5 5 stale _ 9", "1 1 stale _ 1", 4, id="failed scrapes"),
        pytest.param("5 5 6 6 6", "1 1 2 2 2", 6, id="a restart, already past the old count"),
        pytest.param("5 5 stale _ 6", "1 1 2 2 2", 6, id="a series that returns well after a restart"),
    ],
)
def test_totals_are_exact(tmp_path, counter, started, expected):
    (panel,) = (panel for panel in panels() if panel["title"] == "Rows pushed out")
    query = Template(panel["targets"][0]["expr"]).substitute(
        fusion=".*", w=".*", rerank=".*", __range="210s", __interval="1m"
    )
    up = " ".join("1" if value.isdigit() else "0" for value in started.split())
    given = {"nearfar_pushed_out_total": counter, "process_start_time_seconds": started, "up": up}
    test = {
        "interval": "1m",
        "input_series": [
            {"series": name + '{job="nearfar", instance="a"}', "values": values}
            for name, values in given.items()
        ],
        "promql_expr_test": [{"expr": query, "eval_time": "4m", "exp_samples": [{"value": expected}]}],
    }
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [test]}))
    run(*debian_program("promtool", "prometheus"), "test", "rules", tmp_path / "test.yml")
