"""`comove.check_detector`."""

from comove_detectors.base import Detector
from comove_detectors.contract.checks import CONTRACT_CHECKS
from comove_detectors.plugin_guard import create_guarded_class
from comove_detectors.registry import DETECTORS
from comove_monitor.embedding.settings import run_as_library
from comove_monitor.plugins.validation import validate_detector_classes


def check_detector(detector_class: type[Detector]) -> None:
    """Run the checks that the built-in detectors pass, on simulated markets.

    Raise `DataError` for an invalid class attribute, and `AssertionError` for a failed check.
    """
    if detector_class not in DETECTORS:
        with run_as_library():
            validate_detector_classes([detector_class])
    guarded_class = create_guarded_class(detector_class)
    for check in CONTRACT_CHECKS:
        try:
            check(guarded_class)
        except AssertionError as error:
            error.add_note(f"{detector_class.__name__} failed {check.__name__}: {check.__doc__}")
            raise
