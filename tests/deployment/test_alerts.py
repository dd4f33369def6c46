import re

import yaml

from tests.deployment.programs import ROOT, debian_program, run
from tests.support.harness import OWN_VECTORS, axis

FOLDER = ROOT / "docker" / "prometheus"
RULES = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]


def promtool(*arguments):
    return run(*debian_program("promtool", "prometheus"), *arguments, cwd=FOLDER)


def test_the_configuration_and_its_rules_are_valid():
    assert f"{len(RULES)} rules found" in promtool("check", "config", "prometheus.yml")


def test_alerts_fire_when_they_should_and_only_then():
    promtool("test", "rules", "alerts.test.yml")


def test_every_alert_is_seen_to_fire_and_is_documented():
    tests = yaml.safe_load((FOLDER / "alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if "exp_alerts" in case}
    documented = set(re.findall(r"`(Nearfar\w+)`", (ROOT / "docs" / "monitoring.md").read_text()))
    assert fired == documented == {rule["alert"] for rule in RULES}


def test_alerts_name_only_series_that_the_service_has(start_embedded):
    running = start_embedded(**OWN_VECTORS)
    running.recall("anything", vector=axis(1))
    for path in ("/metrics", "/health/live"):
        running.http.get(path)
    exposed = running.http.get("/metrics").text
    for rule in RULES:
        for name, matchers in re.findall(r"((?:nearfar|process)_\w+)(\{.*?\})?", rule["expr"]):
            assert re.search(rf"^{name}\b", exposed, re.MULTILINE), name
            for label, values in re.findall(r'(\w+)[=!]~?"(.*?)"', matchers):
                for value in values.split("|") if label != "job" else ():
                    assert re.search(rf'^{name}{{.*{label}="{value}"', exposed, re.MULTILINE), (name, value)
