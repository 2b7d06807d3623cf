"""The rule that fires and resolves `CrashPrecursor`."""

from types import SimpleNamespace

import pytest

from comove_detectors.risk.trigger import RiskTrigger

BASE_RATE = 0.1
SURGE, BASELINE = 1.5, 1.0
# The last block is the first one after the hold of 3 blocks.
ENDED_SURGE = [SURGE, *[BASELINE] * 4]


@pytest.mark.parametrize(
    ("risks", "ratios", "expected"),
    [
        pytest.param([0.5, 0.6], [BASELINE] * 2, [0, 0], id="no surge"),
        pytest.param([0.104, 0.106], [SURGE] * 2, [0, 1], id="minimum risk"),
        pytest.param([0.2, 0.09], [SURGE] * 2, [1, 0], id="below the base rate"),
        pytest.param([0.2, None], [SURGE] * 2, [1, 0], id="no risk"),
        pytest.param([0.2, 0.19, 0.18, 0.17, 0.16], ENDED_SURGE, [1, 1, 1, 1, 0], id="hold"),
        pytest.param([0.2, 0.19, 0.18, 0.17, 0.18], ENDED_SURGE, [1] * 5, id="rising risk"),
        pytest.param([0.6, 0.5, 0.4, 0.3, 0.26], ENDED_SURGE, [1] * 5, id="high risk"),
        pytest.param([0.2, 0.09, 0.23], [SURGE] * 3, [1, 0, 1], id="no cooldown"),
    ],
)
def test_status_follows_the_risk_and_the_volatility_ratio(risks, ratios, expected):
    assert run_trigger(risks, ratios) == expected


def test_surge_within_the_sampling_noise_does_not_fire():
    assert run_trigger([0.2, 0.2], [2.05, 2.15], ratio_noise=0.2) == [0, 1]


def run_trigger(risks, ratios, ratio_noise=0.0):
    trigger, definition, statuses = RiskTrigger("normal"), SimpleNamespace(horizon=20), []
    for risk, ratio in zip(risks, ratios, strict=True):
        features = SimpleNamespace(
            volatility_ratio=ratio, ratio_noise=ratio_noise, crash_definition=definition
        )
        trigger.update(features, risk, BASE_RATE)
        statuses.append(trigger.is_firing)
    return statuses
