"""NYSE Daily TAQ files, with synthetic values."""

import pytest

from comove_streams.errors import InputError


def build_taq_file(*trades):
    header = "Time|Exchange|Symbol|Sale Condition|Trade Price|Trade Correction Indicator|Trade Id"
    rows = [
        f"0930{second:02}000000000|N|A|{conditions}|{price}|00|{99 - second}|{source}\n"
        for second, (conditions, source, price) in enumerate(trades)
    ]
    return f"{header}|Source of Trade\n{''.join(rows)}END|20210315|{len(rows)}|||||\n"


@pytest.mark.parametrize(
    ("conditions", "source", "sets_price"),
    [
        *((f"@  {letter}", "C", False) for letter in "BCGHIMNPQRTUVWZ479"),
        *((letters, "C", True) for letters in ["", "@", " O  ", " F", "6", "@ L"]),
        ("@  B", "N", True),
        ("@4 W", "N", False),
    ],
)
def test_trade_with_excluded_sale_condition_sets_no_price(
    load_history, conditions, source, sets_price
):
    history = load_history(build_taq_file(("@", source, 10), (conditions, source, 999)))
    assert history.blocks == {"2021-03-15T14:00:00Z": {"A": 999 if sets_price else 10}}
    assert history.drops == ({} if sets_price else {"sale_condition": 1})


def test_extended_hours_trades_require_the_option(load_history):
    with pytest.raises(InputError, match="--extended-hours"):
        load_history(build_taq_file(("@ T", "C", 10)))
    assert load_history(build_taq_file(("@ T", "C", 10)), extended_hours=True).block_count == 1


def test_file_without_trailer_uses_date_from_file_name(load_history, write_file):
    truncated = build_taq_file(("@", "C", 10)).partition("END")[0]
    assert list(load_history(write_file(truncated, "EQY_US_ALL_TRADE_20210115")).blocks) == [
        "2021-01-15T15:00:00Z"
    ]
    with pytest.raises(InputError, match="put the date in its name"):
        load_history(truncated)
