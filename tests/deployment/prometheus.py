"""A real Prometheus with the shipped configuration, asked what the shipped dashboards ask."""

import json
import math
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

import httpx
import yaml

from tests.deployment.programs import ROOT
from tests.support.servers import Process, answers, conda_prefix

DASHBOARDS = ROOT / "docker" / "grafana" / "dashboards"
SCRAPE_SECONDS = 0.5


def prometheus_program() -> Path:
    return conda_prefix("prometheus") / "bin" / "prometheus"


def dashboards() -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in sorted(DASHBOARDS.glob("*.json"))]


def panels() -> list[dict[str, Any]]:
    return [panel for board in dashboards() for panel in board["panels"] if panel["type"] != "row"]


def hurry(config: Path, targets: Sequence[str] | None = None) -> None:
    """Makes a copy of the configuration scrape often, and these targets if any are given."""
    settings = yaml.safe_load(config.read_text())
    settings["global"] = dict.fromkeys(settings["global"], f"{SCRAPE_SECONDS * 1000:.0f}ms")
    if targets:
        settings["scrape_configs"][0]["static_configs"] = [{"targets": list(targets)}]
    config.write_text(yaml.safe_dump(settings))


class Viewer:
    """Sends the panels' queries as Grafana would, for the time since it was made."""

    def __init__(self, url: str) -> None:
        self._url, self._opened = url, time.time()

    def api(self, path: str, **parameters: Any) -> Any:
        answer = httpx.get(f"{self._url}/api/v1/{path}", params=parameters, trust_env=False, verify=False)
        assert answer.is_success, answer.text
        return answer.json()["data"]

    def wait_for_scrapes(self) -> None:
        """Until every target's present counts are in what the panels show."""
        since = time.time()
        stale = f"timestamp(up offset 2s) < {since} or up offset 2s == 0 or (up unless up offset 2s)"
        while self.api("query", query=f"{stale} or absent(up)")["result"]:
            assert time.time() < since + 60, self.api("targets")
            time.sleep(0.1)

    def ask(self, target: dict[str, Any], **chosen: str) -> list[dict[str, Any]]:
        now = time.time()
        seconds = math.ceil(now - self._opened) + 1
        variables = {"__range": f"{seconds}s", "__interval": "1s", "__rate_interval": "4s"}
        for board in dashboards():
            variables |= {each["name"]: each.get("allValue") for each in board["templating"]["list"]}
        query = Template(target["expr"]).substitute(variables | chosen)
        if target["instant"]:
            return list(self.api("query", query=query)["result"])
        return list(self.api("query_range", query=query, start=now - seconds, end=now, step=1)["result"])

    def read(self, title: str, **chosen: str) -> dict[tuple[str, ...], float]:
        """The numbers on a panel that shows totals, by the values of their labels."""
        (panel,) = (panel for panel in panels() if panel["title"] == title)
        found = self.ask(panel["targets"][0], **chosen)
        return {
            tuple(value for _, value in sorted(each["metric"].items())): float(each["value"][1])
            for each in found
        }


class Prometheus(Process):
    def __init__(self, *ports: int) -> None:
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        shutil.copytree(ROOT / "docker" / "prometheus", self.folder, dirs_exist_ok=True)
        hurry(self.folder / "prometheus.yml", [f"127.0.0.1:{port}" for port in ports])

    def start(self) -> None:
        command: list[str | Path] = [prometheus_program(), f"--web.listen-address=127.0.0.1:{self.port}"]
        self.launch(command, lambda: answers(f"{self.url}/-/ready"))
