"""Compute a signal's area under the ROC curve (AUC), with its p-value and bootstrap samples."""

from dataclasses import dataclass

import numpy as np

from comove_detectors.arrays import BoolArray, FloatArray, IndexArray
from comove_detectors.evaluation.labels import CrashLabels
from comove_detectors.evaluation.null_distribution import compute_p_value, get_shift_offsets

BOOTSTRAP_COUNT = 300
# Crashes are clustered in time, so each resampled segment spans several horizons.
SEGMENT_HORIZONS = 5

type ConfidenceInterval = tuple[float, float]


@dataclass(frozen=True, slots=True)
class AucResult:
    """A signal's AUC on calm blocks and on all blocks. An AUC is None unless both labels occur.

    Attributes:
        p_calm: The share of circular shifts whose AUC on calm blocks is at least `auc_calm`.
        bootstrap_aucs: The AUC on calm blocks for each resample. Signals with the same labels and
            seed use the same resamples, so their differences are paired.
    """

    auc_calm: float | None
    auc_all: float | None
    p_calm: float | None
    bootstrap_aucs: FloatArray


def compute_auc(
    ranks: IndexArray, is_positive: BoolArray, weights: FloatArray | BoolArray
) -> float:
    """Return the probability that a positive block outranks a negative one, or NaN if undefined.

    A tie counts as one half.
    """
    positives = np.bincount(ranks, weights * is_positive)
    negatives = np.bincount(ranks, weights * ~is_positive)
    pair_count = positives.sum() * negatives.sum()
    if not pair_count:
        return np.nan
    return float(positives @ (negatives.cumsum() - negatives / 2) / pair_count)


def compute_confidence_interval(samples: FloatArray) -> ConfidenceInterval | None:
    """Return the central 95% interval of the samples that are not NaN, or None if all are."""
    valid_samples = samples[~np.isnan(samples)]
    if not len(valid_samples):
        return None
    low, high = np.quantile(valid_samples, [0.025, 0.975]).tolist()
    return low, high


def evaluate_signal(signal: FloatArray, labels: CrashLabels, seed: int = 0) -> AucResult:
    """Evaluate a signal that has one value per scored block.

    NaN ranks lowest, so a signal cannot improve its AUC by omitting values.
    """
    ranks = np.unique(np.where(np.isnan(signal), -np.inf, signal), return_inverse=True)[1]
    is_positive, is_calm = labels.precedes_crash, labels.is_calm
    auc_calm = compute_auc(ranks, is_positive, is_calm)
    auc_all = compute_auc(ranks, is_positive, np.ones(len(ranks)))
    optional_auc_all = None if np.isnan(auc_all) else auc_all
    if np.isnan(auc_calm):
        return AucResult(None, optional_auc_all, None, np.full(BOOTSTRAP_COUNT, np.nan))
    null_aucs = [
        compute_auc(np.roll(ranks, offset), is_positive, is_calm)
        for offset in get_shift_offsets(len(ranks))
    ]
    p_calm = compute_p_value(auc_calm, null_aucs)
    return AucResult(auc_calm, optional_auc_all, p_calm, _bootstrap_auc(ranks, labels, seed))


def _bootstrap_auc(ranks: IndexArray, labels: CrashLabels, seed: int) -> FloatArray:
    """Return the AUC on calm blocks for each resample of a circular block bootstrap."""
    block_count = len(ranks)
    offsets = np.arange(SEGMENT_HORIZONS * labels.crash_definition.horizon)
    segment_count = -(-block_count // len(offsets))
    rng, aucs = np.random.default_rng(seed), []
    for starts in rng.integers(0, block_count, (BOOTSTRAP_COUNT, segment_count)):
        sample = (starts[:, None] + offsets).ravel() % block_count
        aucs.append(
            compute_auc(ranks[sample], labels.precedes_crash[sample], labels.is_calm[sample])
        )
    return np.array(aucs)
