"""Users' detectors: loading, isolation, stored state and `check_detector`."""

import sys
from collections import deque
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import comove
from comove_detectors.contract import checks
from comove_detectors.plugin_guard import create_guarded_class
from comove_monitor.plugins.digest import compute_code_digest
from tests.support.environment import ROOT
from tests.support.reports import invoke_command, invoke_json

EXAMPLE_NAME = f"{ROOT / 'examples' / 'custom_detector.py'}:NewLows"
SOURCE = """
import comove

STEP = 1

class BlockCounter(comove.Detector):
    key = "counter"
    alert_name = "Counted"
    default_threshold = 1e6
    total = comove.state_field(0)

    def update(self, market):
        self.total += STEP
        return comove.DetectorResult({}, self.total)
"""


def create_detector(update, **attributes):
    defaults = {"key": "mine", "alert_name": "Mine", "default_threshold": 1.0, "update": update}
    return type("Mine", (comove.Detector,), defaults | attributes)


def define_in_notebook(source):
    namespace = {"__name__": "notebook"}
    exec(source, namespace)
    return namespace["BlockCounter"]


def test_named_class_has_readings_alerts_a_threshold_and_a_backtest_row(market, tmp_path):
    config = tmp_path / "comove.toml"
    config.write_text(f"[[markets]]\ndetectors = ['{EXAMPLE_NAME}']\nthresholds = {{lows = 0.9}}\n")
    result = comove.replay(market.wide, config=config, **market.settings)
    alert = result.alerts.query("name == 'NewLows'").iloc[0]
    assert alert["evidence"]["threshold"] == 0.9
    assert alert["time"] == result.readings.query("lows_score >= 0.9")["time"].iloc[0]
    assert result.readings["new_low_count"].max() == 12
    others = result.readings.drop(columns=["new_low_count", "lows_score"])
    pd.testing.assert_frame_equal(others, market.readings, check_dtype=False)
    scores = invoke_json("backtest", market.path, *market.flags, "--detector", EXAMPLE_NAME)
    assert scores["signals"]["NewLows"]["kind"] == "detector"
    assert scores["signals"]["NewLows"]["alarm"]["firings"] > 0


def test_entry_point_adds_its_detector(tmp_path, monkeypatch):
    (tmp_path / "counting_plugin.py").write_text(SOURCE)
    (metadata := tmp_path / "counting_plugin-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: counting-plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[comove.detectors]\ncounter = counting_plugin:BlockCounter\n"
    )
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        assert "counter_score" in comove.Monitor().push_block("2024-01-01", {"A": 1}).reading
    del sys.modules["counting_plugin"]
    assert "counter_score" not in comove.Monitor().push_block("2024-01-01", {"A": 1}).reading


@pytest.mark.parametrize("is_file", [True, False])
def test_state_is_restored_and_an_edit_recomputes_it(market, tmp_path, is_file):
    def push_rows(source, start, stop):
        (path := tmp_path / "counter.py").write_text(source)
        detector = f"{path}:BlockCounter" if is_file else define_in_notebook(source)
        with comove.Monitor(tmp_path / "state", detectors=[detector], **market.settings) as monitor:
            for time, row in market.wide[start:stop].iterrows():
                update = monitor.push_block(time, row)
        return update.reading["counter_score"]

    count = push_rows(SOURCE, 0, 120)
    assert push_rows(SOURCE, 120, 121) == count + 1
    assert push_rows(SOURCE.replace("STEP = 1", "STEP = 2"), 121, 122) == 2 * (count + 2)
    header, *_, last_row = invoke_command("export", "--state", tmp_path / "state").splitlines()
    exported = dict(zip(header.split(","), last_row.split(","), strict=True))
    assert exported["counter_score"] == str(2 * (count + 2))


def test_digest_depends_only_on_the_code():
    sources = [SOURCE, SOURCE, SOURCE.replace("field(0)", "field(5)"), SOURCE.replace("+=", "-=")]
    first, second, *edited = (compute_code_digest(define_in_notebook(each)) for each in sources)
    assert first == second
    assert len({first, *edited}) == 3


def store_deque(self, market):
    self.history = deque()
    return comove.DetectorResult({}, 0)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda self, market: 1 / 0, "ZeroDivisionError"),
        (lambda self, market: 0.5, "must return a DetectorResult"),
        (lambda self, market: comove.DetectorResult({"risk": 1}, 0), "reading_fields lacks"),
        (lambda self, market: comove.DetectorResult({}, 9, lambda: ("", "", {"a": self})), "JSON"),
        (store_deque, "the state field history must hold"),
    ],
)
def test_failing_detector_is_reported_and_changes_nothing_else(market, update, message):
    detector = create_detector(update, history=comove.state_field([]))
    result = comove.replay(market.wide[:150], detectors=[detector], **market.settings)
    others = result.readings.drop(columns="mine_score")
    pd.testing.assert_frame_equal(others, market.readings[:150], check_dtype=False)
    assert any("The mine detector failed" in note and message in note for note in result.notes)


@pytest.mark.parametrize(
    ("detector", "message"),
    [
        ("nowhere", "module:Class or file.py:Class"),
        ("no_such_module:Class", "cannot load the detector .* ModuleNotFoundError"),
        ("json:JSONDecoder", "must be a subclass of comove.Detector"),
        (create_detector(store_deque, key="state"), "state_score, which is already in use"),
        (create_detector(store_deque, alert_name="FeedStale"), "FeedStale, which is already"),
        (create_detector(store_deque, reading_fields={"ready": ""}), "ready, which is already"),
        (create_detector(store_deque, reading_fields={"a,b": ""}), "lower_snake_case"),
        (create_detector(store_deque, default_threshold=None), "positive default_threshold"),
    ],
)
def test_invalid_detector_is_refused(detector, message):
    with pytest.raises(comove.DataError, match=message):
        comove.Monitor(detectors=[detector])


class FaultyDetector(comove.Detector):
    """Violates the check that `fault` names."""

    key = "faulty"
    alert_name = "Faulty"
    default_threshold = 1e6
    fault = ""
    shared_history: ClassVar = []

    def __init__(self, settings):
        super().__init__(settings)
        self.history = []

    def update(self, market):
        history = self.shared_history if self.fault == "check_causality" else self.history
        history.append(market.log_index)
        if self.fault == "check_isolation":
            market.short_window.get_upper_pearson()[:] = 0
        scores = {"check_fields": None, "check_false_alerts": np.float32(1e6)}
        return comove.DetectorResult({}, scores.get(self.fault, len(history)))


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (checks.check_fields, "faulty_score is still None"),
        (checks.check_causality, "faulty_score differs .* in a second run"),
        (checks.check_restoration, "faulty_score differs .* after a restart"),
        (checks.check_isolation, "top_eigenvalue.* when the detector runs"),
        pytest.param(checks.check_memory, "the heap grew", marks=pytest.mark.slow),
        pytest.param(checks.check_false_alerts, "active in 100%", marks=pytest.mark.slow),
    ],
)
def test_check_detects_its_violation(check, message):
    detector = type("Faulty", (FaultyDetector,), {"fault": check.__name__})
    with pytest.raises(AssertionError, match=message):
        check(create_guarded_class(detector))


def test_check_detector_names_the_failed_check():
    with pytest.raises(AssertionError, match="FaultyDetector failed check_restoration"):
        comove.check_detector(FaultyDetector)
