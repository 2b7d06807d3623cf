"""Reproduction of the papers' findings on real bars. docs/papers.md quotes these results."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_mutual_info_score

import comove
from tests.support.planted import shuffle_returns
from tests.support.reports import invoke_json


@pytest.fixture(scope="module", params=[(), ("--paper", "atoms")], ids=["default", "paper"])
def paper_flags(request):
    return request.param


@pytest.fixture(scope="module")
def us_result(data_directory, paper_flags, tmp_path_factory):
    """Return the JSON output for 2006-2007, with the sign count matrix under "counts"."""
    bars_directory, output_directory = data_directory / "bars", tmp_path_factory.mktemp("us")
    flags = "--sectors", bars_directory / "us_sectors.csv", "--out", output_directory, *paper_flags
    result = invoke_json("analyze", bars_directory / "us_daily_2006_2007.parquet", *flags)
    return result | {"counts": pd.read_csv(output_directory / "sign_counts.csv", index_col=0)}


@pytest.fixture(scope="module")
def gics_sectors(data_directory):
    return pd.read_csv(data_directory / "bars" / "us_sectors.csv", index_col="symbol")["sector"]


def find_group(groups, symbols):
    """Return the first of `groups` that contains all `symbols`, or None."""
    return next((group for group in groups if set(symbols) <= set(group["symbols"])), None)


def test_us_sign_counts_match_reference_values(us_result):
    expected = {("KBH", "LEN"): 432, ("CVX", "XOM"): 428, ("CSX", "UNP"): 405, ("CCL", "RCL"): 363}
    actual = {pair: us_result["counts"].loc[pair] for pair in expected}
    assert actual == pytest.approx(expected, abs=2)


def test_us_atoms_match_paper(us_result):
    for symbols in "KBH PHM DHI TOL", "BNI UNP CSX NSC", "CVX XOM", "ESV NE":
        assert find_group(us_result["atoms"], symbols.split()), symbols
    trivial_atoms = {frozenset(atom["symbols"]) for atom in us_result["atoms"] if atom["trivial"]}
    assert trivial_atoms >= {frozenset({"EA", "ERTS"}), frozenset({"VIA-B", "VIAB"})}


@pytest.mark.parametrize(
    ("sector", "symbols"), [("Energy", "XOM ESV SLB"), ("Real Estate", "SPG EQR")]
)
def test_us_molecules_match_gics_sectors(us_result, gics_sectors, sector, symbols):
    molecule = find_group(us_result["molecules"], symbols.split())
    assert (gics_sectors.reindex(molecule["symbols"]).dropna() == sector).mean() > 0.75
    assert len(molecule["symbols"]) >= 12


def test_us_sectors_share_information_with_gics(us_result, gics_sectors):
    # A symbol in no sector is assigned a unique negative label.
    labels = {symbol: -1 - index for index, symbol in enumerate(us_result["symbols"])}
    for index, sector in enumerate(us_result["sectors"]):
        labels |= dict.fromkeys(sector["symbols"], index)
    labels = {symbol: label for symbol, label in labels.items() if symbol in gics_sectors}
    assert adjusted_mutual_info_score(gics_sectors[list(labels)], list(labels.values())) >= 0.48
    assert us_result["sector_fit"]["annealed"] >= us_result["sector_fit"]["merged"]


@pytest.mark.parametrize("paper_flags", [()], indirect=True)
def test_us_components_include_energy_and_utilities(us_result):
    assert len(us_result["symbols"]) == 539
    assert us_result["spectrum"]["eigenvalues"][:3] == pytest.approx([159, 24, 14], abs=0.6)
    dominant_sectors = {
        sector
        for component in us_result["spectrum"]["components"][1:5]
        for sector, count in component["labels"].items()
        if count >= 7
    }
    assert {"Energy", "Utilities"} <= dominant_sectors
    assert any("below the RMT paper's minimum of 3" in warning for warning in us_result["notes"])


def test_hong_kong_atoms_match_paper(data_directory, paper_flags):
    path = data_directory / "bars" / "hongkong_daily_2000_2015.parquet"
    atoms = invoke_json("analyze", path, "--from", "2006", "--to", "2007", *paper_flags)["atoms"]
    for pair in "2318 2628", "0688 1109", "0857 0883", "0001 0016":
        assert find_group(atoms, [f"X{code}.HK" for code in pair.split()]), pair


@pytest.mark.parametrize("flags", [(), ("--paper", "states")])
def test_us_states_of_1990s_are_opposite_and_have_memory(data_directory, flags):
    path = data_directory / "bars" / "us_daily_1990_2014.parquet"
    result = invoke_json("analyze", path, "--to", "1999-04", *flags)
    dynamics = result["state_dynamics"]
    memory = dynamics["memory"]
    assert result["blocks"] == 2357
    assert dynamics["likeness"][0][1] < -0.8
    assert memory["real"][0] > memory["shuffled"] + 3 * memory["shuffled_spread"]
    crash_dates = {crash["time"][:10] for crash in dynamics["crashes"]}
    assert {"1997-10-28", "1998-09-01"} <= crash_dates


def test_shuffled_us_returns_have_no_findings(data_directory):
    bars = pd.read_parquet(data_directory / "bars" / "us_daily_2006_2007.parquet")
    closes = bars.pivot(index="time", columns="symbol", values="close").dropna(thresh=300)
    result = comove.analyze(shuffle_returns(np.array(comove.log_returns(closes.dropna(axis=1))), 1))
    structure = result.structure
    assert structure.atoms == structure.molecules == structure.supermolecules == []
    assert result.sectors.sectors == result.states.states == result.spectrum.components == []
