from pathlib import Path

import pytest

from comove_monitor.sources.resolution import get_venue_class, resolve_source
from comove_streams.errors import InputError
from comove_streams.venues import VENUES


def test_venue_name_matches_in_any_letter_case():
    assert resolve_source(["COINBASE"]) == "coinbase"
    assert get_venue_class("Kraken") is VENUES["kraken"]


def test_other_arguments_are_file_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bars").touch()
    assert resolve_source(["bars"]) == [Path("bars")]
    assert resolve_source(["okx", "b.csv"]) == [Path("okx"), Path("b.csv")]


def test_misspelled_venue_error_has_a_suggestion():
    with pytest.raises(InputError, match="neither a file nor a venue; did you mean binance"):
        resolve_source(["binanse"])
    with pytest.raises(InputError, match="no venue is called 'krakn'; did you mean kraken"):
        get_venue_class("krakn")


def test_file_passed_as_a_venue_suggests_replay():
    with pytest.raises(InputError, match=r"trades\.csv is a file name.*comove replay") as error:
        get_venue_class("trades.csv")
    assert "did you mean" not in str(error.value)
