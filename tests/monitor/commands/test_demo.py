import subprocess
from datetime import datetime

from comove_monitor.commands.demo import BLOCKS_PER_SECOND
from tests.support.processes import ComoveProcess

DETECTOR_ALERTS = ("SupermoleculeGrowth", "MarketStateTransition", "EigenvalueJump")


def test_demo_fires_every_alert_and_resolves_the_precursor(promtool):
    with ComoveProcess("demo") as demo:
        demo.wait_until(lambda: "CrashPrecursor resolved" in demo.stdout)
        metrics, alerts, lines = demo.get("/metrics")[1], demo.get_json("/api/alerts"), demo.stdout
        assert (demo.get_metric("simulated"), demo.stop()) == (1, 0)
        assert "SIMULATED" in demo.stderr
    assert all(f"{name} firing" in lines for name in (*DETECTOR_ALERTS, "CrashPrecursor"))
    assert all("[simulated]" in line for line in lines.splitlines())
    resolved = [a for a in alerts if (a["name"], a["status"]) == ("CrashPrecursor", "resolved")][-1]
    duration = datetime.fromisoformat(resolved["time"]) - datetime.fromisoformat(resolved["since"])
    assert duration.total_seconds() / 3_600 / BLOCKS_PER_SECOND >= 10
    assert "A crash followed" in resolved["summary"]
    subprocess.run([promtool, "check", "metrics"], input=metrics, text=True, check=True)
