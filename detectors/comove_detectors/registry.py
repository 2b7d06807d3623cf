"""The built-in detectors, and the fields of a reading in output order."""

from collections.abc import Sequence

from comove_detectors.base import Detector
from comove_detectors.eigenvalue import EigenvalueJump
from comove_detectors.indicators import INDICATOR_FIELDS
from comove_detectors.plugin import DetectorPlugin
from comove_detectors.settings import DetectorSettings
from comove_detectors.state_transition import MarketStateTransition
from comove_detectors.supermolecule import SupermoleculeGrowth

DETECTORS: tuple[type[Detector], ...] = (
    SupermoleculeGrowth,
    EigenvalueJump,
    MarketStateTransition,
)

_FIRST_FIELDS = ("symbols", "supermolecule_share", "top_eigenvalue_share", "state", "risk", "alert")

READING_FIELDS: dict[str, str] = {
    **dict.fromkeys(_FIRST_FIELDS, ""),
    "symbols": "Number of symbols that the detectors use",
    "risk": "Probability of a crash within the horizon",
    "alert": "1 while CrashPrecursor fires, else 0",
    "base_rate": "Share of past blocks that a crash followed: the risk of the average block",
    "volatility": "The symbols' mean absolute return per block, with a half-life of one horizon",
    "drawdown": "Share by which the index is below its high of the last horizon",
    **{name: text for detector in DETECTORS for name, text in detector.reading_fields.items()},
    **{f"{detector.key}_score": f"Score of {detector.alert_name}" for detector in DETECTORS},
    "index": "Equal-weight index of all symbols, from 100 at the first block",
    "skipped": "1 if the detectors skipped the block and repeat their previous values, else 0",
    **INDICATOR_FIELDS,
}


def get_detector_classes(settings: DetectorSettings) -> tuple[type[Detector], ...]:
    """Return the built-in detectors, then the user's."""
    return (*DETECTORS, *(plugin.detector_class for plugin in settings.plugins))


def get_plugin_fields(plugins: Sequence[DetectorPlugin]) -> dict[str, str]:
    """Return the description of each field that the user's detectors add to a reading."""
    fields: dict[str, str] = {}
    for plugin in plugins:
        detector = plugin.detector_class
        fields |= detector.reading_fields
        fields[f"{detector.key}_score"] = f"Score of {detector.alert_name}"
    return fields


def get_reading_fields(settings: DetectorSettings) -> dict[str, str]:
    return READING_FIELDS | get_plugin_fields(settings.plugins)
