"""Parsing and formatting of prior files."""

import json
from pathlib import Path

import pytest

from comove_detectors.fingerprint import compute_fingerprint
from comove_detectors.risk.prior import (
    PHASES,
    SENSITIVITIES,
    ModelWeights,
    TrackRecord,
    format_prior,
    load_default_prior,
    parse_prior,
)
from comove_detectors.settings import HOUR, DetectorSettings

PRIOR_TEXT = '{"panels":[],"weights":{"intercept":-2,"volatility":1,"drawdown":1},"base_rate":0.1}'


def build_prior_text(alert_count, crash_count):
    record = {
        "sensitivity": "low",
        "phase": "calm",
        "alerts": alert_count,
        "followed": crash_count,
        "base_rate": 0.1,
    }
    return json.dumps(json.loads(PRIOR_TEXT) | {"records": [record]})


def test_default_prior_has_every_track_record_and_round_trips():
    prior = load_default_prior()
    keys = {(record.sensitivity, record.phase) for record in prior.records if record.alert_count}
    assert keys == {(sensitivity, phase) for sensitivity in SENSITIVITIES for phase in PHASES}
    assert parse_prior(format_prior(prior)) == prior


def test_prior_file_json_keys_are_stable():
    text = build_prior_text(alert_count=5, crash_count=2)
    prior = parse_prior(text)
    assert prior.records == (
        TrackRecord("low", "calm", alert_count=5, crash_count=2, base_rate=0.1),
    )
    assert json.loads(format_prior(prior)) == json.loads(text)


def test_released_prior_has_no_downside_weight_and_no_applicable_track_record():
    prior = parse_prior((Path(__file__).parents[2] / "fixtures/released/prior.json").read_text())
    assert prior.weights == ModelWeights(1.2603, 1.6165, -1.2244, downside=0)
    assert prior.records
    assert prior.find_record("normal", "calm") is None
    assert load_default_prior().find_record("normal", "calm").alert_count


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "truncated"),
        ("[]", "Expected `object`"),
        ("{}", "panels"),
        (PRIOR_TEXT.replace("-2", "1e9"), "intercept"),
        (PRIOR_TEXT.replace("-2", "NaN"), "malformed"),
        (PRIOR_TEXT.replace("0.1", "3"), "base_rate"),
        (PRIOR_TEXT.replace("drawdown", "drawup"), "drawup"),
        (build_prior_text(1, 2), r"followed \(2\) must not exceed alerts \(1\)"),
    ],
)
def test_invalid_prior_is_rejected_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=f"not a prior.*{cause}"):
        parse_prior(text)


def test_fingerprint_depends_on_the_content_of_the_prior():
    priors = map(parse_prior, (PRIOR_TEXT, PRIOR_TEXT, PRIOR_TEXT.replace("-2", "-3")))
    first, second, third = (
        compute_fingerprint(DetectorSettings.for_block(HOUR, prior=prior)) for prior in priors
    )
    assert first == second != third
