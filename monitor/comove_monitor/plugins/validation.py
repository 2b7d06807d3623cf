"""Check the class attributes of users' detectors, which become columns, metrics and alert names."""

import inspect
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from comove_detectors.base import Detector
from comove_detectors.registry import READING_FIELDS
from comove_monitor.alerts.alert import ALERT_NAMES, NOTICE_NAMES
from comove_monitor.web.metric_definitions import MARKET_METRICS, ROUTE_METRICS
from comove_streams.errors import InputError

MAX_PLUGINS = 50
_FIELD_PATTERN = re.compile(r"[a-z][a-z0-9_]{0,63}")
_ALERT_NAME_PATTERN = re.compile(r"[A-Z][A-Za-z0-9]{0,63}")
# The metrics treat `_total` as a counter, and `_score` as a detector's score.
_RESERVED_SUFFIXES = ("_total", "_score")


def validate_detector_classes(detector_classes: Sequence[Any]) -> None:
    """Raise `InputError` for an incomplete class, or for a name that is invalid or in use."""
    if len(detector_classes) > MAX_PLUGINS:
        raise InputError(
            f"detectors has {len(detector_classes)} classes; the limit is {MAX_PLUGINS}"
        )
    used_names = {"time", *READING_FIELDS, *MARKET_METRICS, *ROUTE_METRICS}
    used_names |= {*ALERT_NAMES, *NOTICE_NAMES}
    for detector_class in detector_classes:
        _validate_attributes(detector_class)
        score_field = f"{detector_class.key}_score"
        for name in (score_field, detector_class.alert_name, *detector_class.reading_fields):
            if name in used_names:
                raise InputError(
                    f"the detector {detector_class.__name__} uses the name {name}, which is "
                    "already in use; rename its key, alert_name or reading field"
                )
            used_names.add(name)


def _validate_attributes(detector_class: Any) -> None:
    if not (isinstance(detector_class, type) and issubclass(detector_class, Detector)):
        raise InputError(
            f"a detector must be a subclass of comove.Detector, not {detector_class!r}"
        )
    key, alert_name, threshold = (
        getattr(detector_class, name, None) for name in ("key", "alert_name", "default_threshold")
    )
    fields = detector_class.reading_fields
    requirements = {
        "a method update(self, market)": not inspect.isabstract(detector_class),
        "a key in lower_snake_case, other than portfolio": (
            _matches_pattern(_FIELD_PATTERN, key) and key != "portfolio"
        ),
        "an alert_name in CamelCase": _matches_pattern(_ALERT_NAME_PATTERN, alert_name),
        "a positive default_threshold": isinstance(threshold, int | float)
        and 0 < threshold < math.inf,
        "reading_fields that map lower_snake_case names, without the suffix _total or _score, to "
        "descriptions": isinstance(fields, Mapping)
        and all(
            _matches_pattern(_FIELD_PATTERN, name)
            and not name.endswith(_RESERVED_SUFFIXES)
            and isinstance(description, str)
            for name, description in fields.items()
        ),
    }
    for requirement, is_met in requirements.items():
        if not is_met:
            raise InputError(f"the detector {detector_class.__name__} needs {requirement}")


def _matches_pattern(pattern: re.Pattern[str], value: object) -> bool:
    return isinstance(value, str) and bool(pattern.fullmatch(value))
