"""Identify the settings and algorithm versions that produced stored readings and snapshots."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from comove_detectors.base import Detector
from comove_detectors.registry import DETECTORS
from comove_detectors.settings import DetectorSettings

# Increment a component's version when its results or its declared fields change.
# Each detector has its own `Detector.version`.
COMPONENT_VERSIONS = {"pipeline": 2, "market_data": 2, "risk": 2, "portfolio": 2}


def get_algorithm_versions(
    detector_classes: Sequence[type[Detector]] = DETECTORS,
) -> dict[str, int]:
    """Return the version of each shared component and of each detector."""
    return COMPONENT_VERSIONS | {
        f"detector.{detector_class.key}": detector_class.version
        for detector_class in detector_classes
    }


def compute_fingerprint(
    settings: DetectorSettings, detector_classes: Sequence[type[Detector]] = DETECTORS
) -> str:
    """Hash the settings, the effective prior, the algorithm versions and the plug-ins' code.

    Readings and snapshots that were stored with another fingerprint must be recomputed.
    """
    thresholds, prior = dict(settings.thresholds), settings.effective_prior
    inputs = (
        replace(settings, thresholds=thresholds, prior=prior, plugins=()),
        [(each.detector_class.key, each.code_digest) for each in settings.plugins],
        get_algorithm_versions(detector_classes),
    )
    return hashlib.sha256(msgspec.json.encode(inputs, order="sorted")).hexdigest()
