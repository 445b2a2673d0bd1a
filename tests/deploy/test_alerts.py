"""That real processes expose the rules' metrics is held in test_compose.py, which has them running."""

import re

import pytest
import yaml

from tests.support.packaging import ROOT, promtool, succeed

RULES = ROOT / "deploy/prometheus/alerts.yaml"
CASES = ROOT / "deploy/prometheus/alerts.test.yaml"
ALERTS = [rule["alert"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]


@pytest.mark.slow
def test_promtool_accepts_the_rules_and_their_cases():
    succeed(promtool(), "check", "rules", RULES)
    succeed(promtool(), "test", "rules", CASES)


def test_each_alert_fires_in_a_case():
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == set(ALERTS)


def test_each_alert_has_its_section():
    assert re.findall(r"(?m)^### (Batchscope\w+)$", (ROOT / "docs/monitoring.md").read_text()) == ALERTS
