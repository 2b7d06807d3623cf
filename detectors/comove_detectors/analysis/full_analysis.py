"""The entry point that runs the methods of all three papers on one period."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from comove_detectors.algorithms.linkage import LINKAGES
from comove_detectors.analysis.agreement import History, SweepStep
from comove_detectors.analysis.bonds import BondChanges, track_bonds
from comove_detectors.analysis.components import Spectrum, find_spectrum
from comove_detectors.analysis.dynamics import Dynamics, follow_states
from comove_detectors.analysis.panel import MIN_BLOCKS, DataError, Panel, to_validated_panel
from comove_detectors.analysis.sectors import Sectors, find_sectors
from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.analysis.states import States, find_states, measure_stability
from comove_detectors.analysis.structure import Structure, find_structure
from comove_detectors.portfolio.book import Book, decompose_risk

DEFAULT_PERIOD_COUNT, MAX_PERIOD_COUNT = 4, 36
STAGES = ("atoms and molecules", "sectors", "states", "stability", "components", "periods")


@dataclass(frozen=True, slots=True, repr=False)
class Period(ShortRepr):
    """The results of the subperiod with the block indices [`start`, `stop`)."""

    start: int
    stop: int
    bonds: BondChanges
    spectrum: Spectrum


@dataclass(frozen=True, slots=True, repr=False)
class Analysis(ShortRepr):
    """The results of `analyze`.

    Attributes:
        histories: For each linkage, the cluster grown from the strongest non-duplicate pair.
        sweep: Connectivity of the agreement graph at increasing thresholds.
        stability: For each half, the share of blocks whose state is unchanged when that half is
            analysed separately.
        book: None unless `holdings` were given.
    """

    panel: Panel
    seed: int
    structure: Structure
    histories: dict[str, History]
    sweep: list[SweepStep]
    sectors: Sectors
    states: States
    dynamics: Dynamics
    stability: tuple[float, float] | None
    spectrum: Spectrum
    periods: list[Period]
    book: Book | None


def analyze(
    returns: Any,
    symbols: Sequence[str] | None = None,
    *,
    holdings: Mapping[str, float] | None = None,
    periods: int | None = None,
    as_counts: bool = False,
    seed: int = 0,
    on_stage: Callable[[str], object] = lambda stage: None,
) -> Analysis:
    """Analyse log returns: an array or data frame of blocks by symbols, with NaN for missing.

    `periods` equal subperiods are compared, by default up to 4. `on_stage` is called with each name
    in `STAGES` as that stage starts. Raise `DataError` for too few or too many symbols or blocks.
    """
    panel = to_validated_panel(returns, symbols)
    bounds = _split_into_periods(len(panel.values), periods)
    stages = iter(STAGES)
    on_stage(next(stages))
    structure = find_structure(panel, as_counts=as_counts)
    histories, sweep = _grow_histories(structure), structure.agreement.sweep_threshold()
    on_stage(next(stages))
    sectors = find_sectors(panel, seed=seed)
    on_stage(next(stages))
    states = find_states(panel, seed=seed)
    dynamics = follow_states(panel, states.sequence, seed=seed)
    on_stage(next(stages))
    stability = measure_stability(panel, states, seed)
    on_stage(next(stages))
    spectrum = find_spectrum(panel, seed=seed)
    book = None if holdings is None else decompose_risk(panel, holdings, structure, spectrum)
    on_stage(next(stages))
    chunks = [panel.values[start:stop] for start, stop in bounds]
    bond_level = structure.levels.molecular or structure.levels.noise
    bond_changes = track_bonds(chunks, structure.atoms, bond_level, as_counts)
    subperiods = [
        Period(start, stop, bonds, find_spectrum(chunk, panel.symbols, seed=seed))
        for (start, stop), chunk, bonds in zip(bounds, chunks, bond_changes, strict=True)
    ]
    return Analysis(
        panel,
        seed,
        structure,
        histories,
        sweep,
        sectors,
        states,
        dynamics,
        stability,
        spectrum,
        subperiods,
        book,
    )


def _split_into_periods(block_count: int, period_count: int | None) -> list[tuple[int, int]]:
    """Return each subperiod's start and stop index, or nothing if there is only one subperiod."""
    if period_count is None:
        period_count = min(DEFAULT_PERIOD_COUNT, block_count // MIN_BLOCKS)
    if not 1 <= period_count <= MAX_PERIOD_COUNT:
        raise DataError(f"periods must be from 1 to {MAX_PERIOD_COUNT}, got {period_count}")
    if block_count < period_count * MIN_BLOCKS:
        raise DataError(
            f"{period_count} periods need {period_count * MIN_BLOCKS} blocks of returns, "
            f"{MIN_BLOCKS} each, and there are {block_count}"
        )
    offsets = [block_count * index // period_count for index in range(period_count + 1)]
    return list(pairwise(offsets)) if period_count > 1 else []


def _grow_histories(structure: Structure) -> dict[str, History]:
    agreement = structure.agreement
    seeds = [atom.columns[:2] for atom in structure.atoms if not atom.trivial]
    seed = seeds[0] if seeds else agreement.find_strongest_pair()
    return {name: agreement.grow_cluster(seed, linkage=code) for name, code in LINKAGES.items()}
