"""RMT-PCA on simulated returns."""

import numpy as np
import pytest

from comove_detectors.analysis.components import find_spectrum
from tests.support.planted import shuffle_returns, simulate_factor_returns

GROUPS = [(range(20), 0.4), (range(20, 32), 0.4)]


@pytest.mark.parametrize(("block_count", "expected_count"), [(600, 3), (90, 2)])
def test_components_are_recovered_from_tall_and_wide_panels(block_count, expected_count):
    returns = simulate_factor_returns(0, block_count, 120, GROUPS, market_share=0.3)
    spectrum = find_spectrum(returns)
    expected = np.linalg.eigvalsh(np.corrcoef(returns.T))[::-1]
    np.testing.assert_allclose(spectrum.eigenvalues, expected, atol=1e-9)
    assert (len(spectrum.components), spectrum.ratio) == (expected_count, block_count / 120)
    assert all(int(symbol) < 32 for symbol in spectrum.components[1].leaders)
    for component in spectrum.components:
        assert component.series.var() == pytest.approx(component.eigenvalue)
    assert spectrum.kept["above_one"] == np.sum(expected > 1)
    retained_count = spectrum.kept["80_percent_of_variance"]
    assert expected[: retained_count - 1].sum() < 0.8 * 120 <= expected[:retained_count].sum()


def test_calibrated_edge_rejects_heavy_tailed_noise():
    noise = np.random.default_rng(0).standard_t(2, (300, 100))
    spectra = [find_spectrum(shuffle_returns(noise, seed), seed=seed + 50) for seed in range(10)]
    assert sum(spectrum.kept["marchenko_pastur_edge"] for spectrum in spectra) >= 3
    assert not any(spectrum.components for spectrum in spectra)
