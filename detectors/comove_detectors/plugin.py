"""A user's detector class, as the settings refer to it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class DetectorPlugin:
    """A subclass of `Detector`, and a hash of its code that is part of the fingerprint."""

    detector_class: type[Any]
    code_digest: str
