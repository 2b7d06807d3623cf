"""The figures and captions that the worker process builds."""

from typing import get_args

import numpy as np
import pytest

from comove_monitor.web.figures.builders import build_figure
from comove_monitor.web.figures.heat_map import MAX_ROWS
from comove_monitor.web.figures.request import FigureRequest, FigureType, WindowReturns


def create_window(returns, first_number=0):
    return WindowReturns([f"S{first_number + index}" for index in range(returns.shape[1])], returns)


def build_response(kind, returns, **options):
    return build_figure(FigureRequest(kind, create_window(returns), **options))._asdict()


def test_heat_map_of_a_change_subtracts_the_earlier_matrix_of_the_common_symbols():
    returns, earlier_returns = np.random.default_rng(0).normal(size=(2, 50, 8))
    response = build_response("pearson", returns, earlier_window=create_window(earlier_returns, 2))
    columns = np.array([int(symbol[1:]) for (symbol,) in response["rows"]])
    assert sorted(columns) == [2, 3, 4, 5, 6, 7]
    expected = np.corrcoef(returns[:, columns].T) - np.corrcoef(earlier_returns[:, columns - 2].T)
    np.testing.assert_allclose(response["figure"]["data"][0]["z"], expected, atol=6e-4)


def test_heat_map_preserves_the_order_of_another_window_and_appends_new_symbols():
    returns, other_returns = np.random.default_rng(0).normal(size=(2, 50, 9))
    other_window = create_window(other_returns[:, :8])
    expected_rows = [*build_response("agreement", other_window.returns)["rows"], ["S8"]]
    assert build_response("agreement", returns)["rows"] != expected_rows
    assert build_response("agreement", returns, order_window=other_window)["rows"] == expected_rows


def test_heat_map_shows_only_the_selected_symbols():
    returns = np.random.default_rng(0).normal(size=(50, 9))
    rows = build_response("pearson", returns, symbols=("S3", "S1", "UNKNOWN"))["rows"]
    assert sorted(rows) == [["S1"], ["S3"]]
    assert "fewer than 2 symbols" in build_response("pearson", returns, symbols=("S3",))["caption"]


def test_heat_map_of_two_thousand_symbols_is_binned_by_sector():
    rng, sectors = np.random.default_rng(0), np.arange(2_000) % 4
    returns = rng.normal(size=(200, 4))[:, sectors] + rng.normal(size=(200, 2_000))
    response = build_response("pearson", returns)
    means = np.array(response["figure"]["data"][0]["z"])
    is_same_sector = np.kron(np.eye(4), np.ones((MAX_ROWS // 4, MAX_ROWS // 4))).astype(bool)
    assert means[is_same_sector].min() > 0.35 > 0.2 > means[~is_same_sector].max()
    assert "20 of the 2,000 symbols" in response["caption"]


def test_bin_mean_excludes_self_correlation():
    returns = np.random.default_rng(0).normal(size=(4_000, 2 * MAX_ROWS))
    assert np.max(build_response("pearson", returns)["figure"]["data"][0]["z"]) < 0.1


@pytest.mark.parametrize("kind", get_args(FigureType))
def test_caption_reports_too_few_symbols(kind):
    response = build_response(kind, np.random.default_rng(0).normal(size=(50, 3)))
    assert response["figure"] is None
    assert "at least 5 symbols" in response["caption"]


@pytest.mark.parametrize("kind", get_args(FigureType))
def test_figure_tolerates_missing_returns_and_a_constant_symbol(kind):
    rng = np.random.default_rng(0)
    returns = rng.normal(size=(300, 20))
    returns[:, :4] += 2 * rng.normal(size=(300, 1))
    returns[:, 5], returns[:250, 6] = 0, np.nan
    assert build_response(kind, returns)["figure"]["data"]


def test_caption_reports_that_noise_has_no_molecules():
    response = build_response("molecules", np.random.default_rng(0).normal(size=(200, 20)))
    assert (response["figure"], "more than chance" in response["caption"]) == (None, True)
