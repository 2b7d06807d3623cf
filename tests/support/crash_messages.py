"""Check the messages of the crash warning against the readings, independently of their source."""

import re
from collections import Counter

import numpy as np
import pytest

from comove_detectors.risk.messages import CRASH_ALERT_NAME, ESCALATION_NAME, OUTCOME_NAME

# Half of the last digit of a formatted number, plus the rounding of the readings.
TOLERANCE = 0.0501


def parse_numbers(pattern, text):
    match = re.search(pattern.replace("#", r"(\d+\.?\d*)"), text)
    assert match, f"expected {pattern!r} in {text!r}"
    return pytest.approx([float(group) for group in match.groups()], abs=TOLERANCE)


def assert_messages_are_true(results):
    """Check each message in `results`, and that each warning has one outcome at the expected block.

    `results` must come from a pipeline without detectors, and have a new index value each.
    """
    risks, base_rates, alerts, index_values = (
        np.array([result.reading[name] for result in results], float)
        for name in ("risk", "base_rate", "alert", "index")
    )
    assert not ((alerts == 1) & (risks < base_rates)).any()
    firings, reported_risk, outcome_indices, outcome_counts = {}, None, {}, Counter()

    def compute_drawdowns(fired_at):
        """Return, for each block since the firing, the maximum drawdown from an active block."""
        start, evidence = firings[fired_at]
        horizon = evidence["crash_horizon_blocks"]
        stop = start + np.argmax(np.append(alerts[start:], 0) != 1)
        drawdowns = [0.0]
        for index in range(start + 1, min(stop + horizon, len(results))):
            high = index_values[max(start, index - horizon) : min(index, stop)].max()
            drawdowns.append(1 - index_values[index] / high)
        is_complete = stop + horizon <= len(results)
        return np.maximum.accumulate(drawdowns), evidence["crash_depth"], is_complete

    for index, result in enumerate(results):
        percent, multiple = 100 * risks[index], risks[index] / base_rates[index]
        for transition in result.transitions:
            summary, title, evidence = transition.summary, transition.title, transition.evidence
            if transition.status == "firing" or transition.name == ESCALATION_NAME:
                surge = parse_numbers("Volatility is # times its usual level", summary)
                assert [evidence["volatility_surge"]] == pytest.approx(surge.expected, abs=0.051)
            if transition.status == "firing":
                firings[transition.fired_at], reported_risk = (index, evidence), risks[index]
                expected = [percent, multiple]
                assert expected == parse_numbers("is #%, # times the base rate", summary[:160])
                assert expected == parse_numbers("risk #%, # times the base rate", title)
                assert min(multiple, evidence["volatility_surge"]) > 1
                drawdowns, depth, is_complete = compute_drawdowns(transition.fired_at)
                if drawdowns[-1] >= depth or is_complete:
                    offset = min(drawdowns.searchsorted(depth), len(drawdowns) - 1)
                    outcome_indices[transition.fired_at] = index + offset
            elif transition.name == ESCALATION_NAME:
                expected = [100 * reported_risk, percent]
                assert expected == parse_numbers("has risen from #% to #%", summary[:160])
                assert expected == parse_numbers("up from #% to #%", title)
                assert [multiple] == parse_numbers("# times the base rate", summary)
                assert risks[index] > risks[index - 1]
                assert risks[index] / (1 - risks[index]) >= 2 * reported_risk / (1 - reported_risk)
                reported_risk = risks[index]
            else:
                start = firings[transition.fired_at][0]
                drawdowns, depth, _ = compute_drawdowns(transition.fired_at)
                drawdown = drawdowns[index - start]
                assert ("A crash followed" in summary) == (drawdown >= depth)
                assert (evidence["outcome"] == "crash") == (drawdown >= depth)
                if transition.name == CRASH_ALERT_NAME:
                    expected = [percent, 100 * risks[start : index + 1].max()]
                    assert expected == parse_numbers("risk is #%, and peaked at #%", summary)
                    assert [percent] == parse_numbers("risk is #%", title)
                    assert drawdown < depth or [100 * drawdown] == parse_numbers("fell #%", summary)
                else:
                    assert transition.name == OUTCOME_NAME
                    assert outcome_indices[transition.fired_at] == index
                    assert [100 * drawdown] == parse_numbers("(?:has fallen|was) #%", summary[:160])
                    assert [100 * drawdown] == parse_numbers("down #%", title)
                    outcome_counts[transition.fired_at] += 1
    assert outcome_counts == dict.fromkeys(outcome_indices, 1)
