"""Study the deepest crash in a file of prices: what changed, and which alerts came first.

python crash_study.py prices.csv crash.html
"""

import sys

import pandas as pd

import comove

FIELDS = ["risk", "mean_correlation", "supermolecule_share", "absorption_ratio", "turbulence"]


def study_crash(prices_path, report_path):
    crashes = comove.backtest(prices_path).crashes
    if crashes.empty:
        sys.exit(f"{prices_path} has no crash after the warm-up.")
    crash = crashes.loc[crashes["fall"].abs().idxmax()]
    print(
        f"The index fell {abs(crash.fall):.0%} from {crash.peak:%Y-%m-%d} to "
        f"{crash.trough:%Y-%m-%d}: {crash.outcome}."
    )

    # The period starts before the peak. The blocks before it still warm up the engine.
    start = crash.peak - 3 * (crash.trough - crash.peak)
    result = comove.replay(prices_path, start=start, stop=crash.trough)
    readings = result.readings.set_index("time")[FIELDS]
    means = {"before": readings[: crash.peak].mean(), "during": readings[crash.peak :].mean()}
    print(pd.DataFrame(means).round(3))

    firings = result.alerts[result.alerts["status"] == "firing"]
    for alert in firings.itertuples():
        timing = "before the peak" if alert.time <= crash.peak else "during the fall"
        print(f"{alert.time:%Y-%m-%d %H:%M} {timing}: {alert.name}, {alert.title}")
    result.write_html(report_path)


if __name__ == "__main__":
    study_crash(*sys.argv[1:])
