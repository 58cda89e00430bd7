"""The alerts fire when they should and not before, and each has its advice."""

import re
from pathlib import Path

from programs import ROOT, run

from tools import CHART, output, tool

CASES = Path(__file__).with_name("alert_cases.yml")
ALERTS = set(re.findall(r"- alert: (\w+)", (CHART / "monitoring/alerts.yml").read_text()))


def test_the_cases():
    output(run(tool("promtool"), "test", "rules", CASES))


def test_every_alert_has_a_case():
    assert set(re.findall(r"alertname: (\w+)\n +exp_alerts:\n", CASES.read_text())) == ALERTS


def test_every_alert_has_advice():
    manual = (ROOT / "docs/operations.md").read_text()
    assert set(re.findall(r"^\| `(Upsweep\w+)`", manual, re.M)) == ALERTS
