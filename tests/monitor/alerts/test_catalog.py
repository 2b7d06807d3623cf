"""Every alert and notice has advice, which the runbook and the manual both contain."""

import asyncio
import re
from pathlib import Path

from comove_monitor.alerts.alert import ALERT_NAMES, NOTICE_NAMES
from comove_monitor.alerts.catalog import ADVICE
from comove_monitor.web.runbook import get_runbook

MANUAL_PATH = Path(__file__).parents[3] / "docs" / "alerts.md"


def test_manual_and_runbook_cover_every_name():
    assert set(ADVICE) == {*ALERT_NAMES, *NOTICE_NAMES}
    rows = re.findall(r"^\| `([A-Z]\w+)` \|.*\| (.+) \|$", MANUAL_PATH.read_text(), re.MULTILINE)
    assert dict(rows) == dict(ADVICE)
    runbook = asyncio.run(get_runbook(None)).text
    assert re.findall(r'<section id="(\w+)"', runbook) == list(ADVICE)
