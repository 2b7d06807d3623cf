"""The fingerprint changes whenever stored readings or snapshots become invalid."""

from copy import deepcopy
from dataclasses import fields, replace

import msgspec
import pytest

from comove_detectors import fingerprint, settings
from comove_detectors.eigenvalue import EigenvalueJump
from comove_detectors.fingerprint import compute_fingerprint
from comove_detectors.plugin import DetectorPlugin
from comove_detectors.portfolio.settings import PortfolioSettings
from comove_detectors.registry import DETECTORS
from comove_detectors.risk.daily_history import DailyHistory
from comove_detectors.risk.messages import CRASH_ALERT_NAME
from comove_detectors.risk.prior import load_default_prior
from comove_detectors.settings import DAY, DetectorSettings
from tests.detectors.golden import compute_golden_record, find_differences, load_golden_record
from tests.support.markets import HOURLY_SETTINGS

OTHER_PRIOR = msgspec.structs.replace(load_default_prior(), base_rate=0.5)
OTHER_SETTINGS = {
    "block_length": DAY,
    "short_window": 50,
    "long_window": 500,
    "thresholds": {"state": 3.0},
    "sensitivity": "high",
    "sectors": {"xom": "Energy"},
    "crash_depth": 0.1,
    "crash_horizon": DAY,
    "has_sessions": False,
    "prior": OTHER_PRIOR,
    "portfolio": PortfolioSettings(),
    "daily_history": DailyHistory((DAY,), ("A",), bytes(8)),
    "plugins": (DetectorPlugin(EigenvalueJump, "digest"),),
}


def test_output_changes_only_with_an_algorithm_version():
    actual, expected = compute_golden_record(), load_golden_record()
    assert actual["versions"] == expected["versions"], "Run python -m tests.detectors.golden"
    assert find_differences(actual, expected) == [], (
        "Increment Detector.version or an entry of COMPONENT_VERSIONS, "
        "then run python -m tests.detectors.golden"
    )


def test_golden_market_fires_every_alert():
    alert_names = {key.split()[1] for key in load_golden_record()["transitions"]}
    assert alert_names >= {CRASH_ALERT_NAME, *(detector.alert_name for detector in DETECTORS)}


def test_golden_comparison_tolerates_only_last_digit_differences():
    expected = load_golden_record()
    actual = deepcopy(expected)
    actual["readings"]["risk"][-1] += 1e-6
    assert find_differences(actual, expected) == []
    actual["readings"]["risk"][-1] += 1e-4
    actual["snapshot"]["market.new_field"] = "int"
    assert find_differences(actual, expected) == ["readings: risk", "snapshot: market.new_field"]


@pytest.mark.parametrize("name", [field.name for field in fields(DetectorSettings)])
def test_every_setting_changes_the_fingerprint(name):
    changed_settings = replace(HOURLY_SETTINGS, **{name: OTHER_SETTINGS[name]})
    assert compute_fingerprint(changed_settings) != compute_fingerprint(HOURLY_SETTINGS)


def test_equivalent_settings_have_the_same_fingerprint():
    first = replace(HOURLY_SETTINGS, thresholds={"state": 3.0, "eigenvalue": 2.0})
    second = replace(
        HOURLY_SETTINGS,
        thresholds=frozendict(eigenvalue=2.0, state=3.0),
        prior=load_default_prior(),
    )
    assert compute_fingerprint(first) == compute_fingerprint(second)


def test_new_default_prior_or_algorithm_version_changes_the_fingerprint(monkeypatch):
    fingerprints = {compute_fingerprint(HOURLY_SETTINGS)}
    monkeypatch.setattr(settings, "load_default_prior", lambda: OTHER_PRIOR)
    fingerprints.add(compute_fingerprint(HOURLY_SETTINGS))
    monkeypatch.setattr(EigenvalueJump, "version", 0)
    fingerprints.add(compute_fingerprint(HOURLY_SETTINGS))
    monkeypatch.setitem(fingerprint.COMPONENT_VERSIONS, "risk", 0)
    fingerprints.add(compute_fingerprint(HOURLY_SETTINGS))
    assert len(fingerprints) == 4
