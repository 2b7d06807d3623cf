"""The prior: the initial weights, base rate and track records of the risk model.

Users store priors as JSON files, so every key is pinned with `field(name=...)`.
"""

from functools import cache
from importlib.resources import files
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import field

Sensitivity = Literal["low", "normal", "high"]
SENSITIVITIES: tuple[Sensitivity, ...] = get_args(Sensitivity)
Phase = Literal["calm", "falling"]
PHASES: tuple[Phase, ...] = get_args(Phase)

type _Weight = Annotated[float, msgspec.Meta(ge=-100, le=100)]
type _Count = Annotated[int, msgspec.Meta(ge=0)]
type _Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]


class ModelWeights(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The coefficients of the log odds of a crash. A file of version 0.1.0 has no `downside`."""

    intercept: _Weight = field(name="intercept")
    volatility: _Weight = field(name="volatility")
    drawdown: _Weight = field(name="drawdown")
    downside: _Weight = field(name="downside", default=0.0)


class TrackRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The outcomes of the alerts of one sensitivity and phase.

    Within one horizon, a crash followed the first block of `crash_count` of the alerts, and the
    share `base_rate` of the phase's periods.
    """

    sensitivity: Sensitivity = field(name="sensitivity")
    phase: Phase = field(name="phase")
    alert_count: _Count = field(name="alerts")
    crash_count: _Count = field(name="followed")
    base_rate: _Probability = field(name="base_rate")

    def __post_init__(self) -> None:
        if self.crash_count > self.alert_count:
            raise ValueError(
                f"followed ({self.crash_count}) must not exceed alerts ({self.alert_count})"
            )


class Prior(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A risk model that was fitted and scored on the histories that `panels` names."""

    panels: tuple[str, ...] = field(name="panels")
    weights: ModelWeights = field(name="weights")
    base_rate: _Probability = field(name="base_rate")
    records: tuple[TrackRecord, ...] = field(name="records", default=())

    def find_record(self, sensitivity: Sensitivity, phase: Phase) -> TrackRecord | None:
        """Return the track record of the current alert rule, if it has at least one alert."""
        # The records of a prior without `downside` describe the alert rule of version 0.1.0.
        for record in self.records if self.weights.downside else ():
            if (record.sensitivity, record.phase) == (sensitivity, phase) and record.alert_count:
                return record
        return None


def parse_prior(text: str) -> Prior:
    """Parse the JSON text of a prior file. Raise `ValueError` if it is invalid."""
    try:
        return msgspec.json.decode(text, type=Prior)
    except msgspec.DecodeError as error:
        raise ValueError(f"not a prior in the format of scripts/fit_prior.py: {error}") from None


def format_prior(prior: Prior) -> str:
    """Return the JSON text of a prior file."""
    return msgspec.json.format(msgspec.json.encode(prior)).decode() + "\n"


@cache
def load_default_prior() -> Prior:
    """Return the prior that is distributed with this package."""
    return parse_prior(files(__name__).joinpath("prior.json").read_text("utf-8"))
