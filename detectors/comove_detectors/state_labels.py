"""Label a pattern of relative returns by its leaders and laggards, or by their sectors."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from comove_detectors.arrays import FloatArray

MAX_NAMED_SYMBOLS = 3
MAX_LABEL_SYMBOLS = 2
# A sector names one side of a pattern if its mean is this many standard errors from zero.
MIN_SECTOR_Z_SCORE = 2.5


class PatternSides(NamedTuple):
    """The extremes of a pattern, most extreme first. A sector is None unless significant."""

    leaders: list[str]
    laggards: list[str]
    leading_sector: str | None
    lagging_sector: str | None

    @property
    def label(self) -> str:
        """For example "Energy over Financials" or "XOM, CVX over C, BAC"."""
        leaders = self.leading_sector or ", ".join(self.leaders[:MAX_LABEL_SYMBOLS])
        laggards = self.lagging_sector or ", ".join(self.laggards[:MAX_LABEL_SYMBOLS])
        return f"{leaders} over {laggards}"


def find_sides(
    pattern: FloatArray, symbols: Sequence[str], sectors: Mapping[str, str]
) -> PatternSides:
    """Describe `pattern`, which sums to zero. `sectors` is keyed by the case-folded symbol."""
    order = np.argsort(pattern, kind="stable")
    leaders = [symbols[i] for i in order[::-1][:MAX_NAMED_SYMBOLS] if pattern[i] > 0]
    laggards = [symbols[i] for i in order[:MAX_NAMED_SYMBOLS] if pattern[i] < 0]
    z_scores = _compute_sector_z_scores(pattern, symbols, sectors) if sectors else {}
    ranking = sorted(z_scores, key=z_scores.__getitem__)
    return PatternSides(
        leaders,
        laggards,
        ranking[-1] if ranking and z_scores[ranking[-1]] >= MIN_SECTOR_Z_SCORE else None,
        ranking[0] if ranking and z_scores[ranking[0]] <= -MIN_SECTOR_Z_SCORE else None,
    )


def _compute_sector_z_scores(
    pattern: FloatArray, symbols: Sequence[str], sectors: Mapping[str, str]
) -> dict[str, float]:
    values_by_sector: defaultdict[str, list[float]] = defaultdict(list)
    for symbol, value in zip(symbols, pattern.tolist(), strict=True):
        if value and (sector := sectors.get(symbol.casefold())):
            values_by_sector[sector].append(value)
    variance = float(pattern @ pattern) / max(1, int(np.count_nonzero(pattern)))
    return {
        sector: sum(values) / math.sqrt(len(values) * variance)
        for sector, values in values_by_sector.items()
        if len(values) > 1
    }
