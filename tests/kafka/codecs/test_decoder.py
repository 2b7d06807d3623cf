"""Decoding of JSON records and raw venue frames."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comove_streams.errors import InputError
from tests.kafka.support.decoding import (
    EXPECTED_ROWS,
    TIME_MS,
    TIME_NS,
    VALID_RECORD,
    create_decoder,
    decode_values,
)
from tests.kafka.support.trades import START, encode_trade

TRADE = {"symbol": "A", "time": TIME_MS, "price": 1.5}
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=25),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(st.just("a"), values),
    max_leaves=3,
)
JSON_RECORDS = st.fixed_dictionaries(dict.fromkeys(("symbol", "time", "price", "id"), JSON_VALUES))


@pytest.mark.parametrize(
    "time",
    [
        *(TIME_MS, TIME_MS * 1_000, TIME_NS, TIME_MS / 1_000, float(TIME_MS)),
        *(str(TIME_MS), str(TIME_NS), "1700000000.123"),
        *("2023-11-14T22:13:20.123Z", "2023-11-15 03:43:20.123+05:30", "2023-11-14t22:13:20.123z"),
    ],
)
def test_time_formats_parse_to_the_same_timestamp(time):
    record = {"symbol": "A", "time": time, "price": "1.5"}
    assert decode_values([record]) == (EXPECTED_ROWS, {})
    assert decode_values([record, VALID_RECORD]) == (EXPECTED_ROWS * 2, {})


def test_nanoseconds_are_preserved_and_local_times_require_a_timezone():
    times = ["2023-11-14T22:13:20.123456789Z", 1_700_000_000, "2023-11-15T03:43:20.123"]
    records = [TRADE | {"time": time} for time in times]
    rows, _ = decode_values(records, timezone="Asia/Kolkata")
    assert [row[1] for row in rows] == [TIME_NS + 456_789, TIME_NS - 123_000_000, TIME_NS]
    assert decode_values(records)[1] == {"malformed": 1}


@pytest.mark.parametrize("time", ["2023-11-05T01:30:00", "2023-03-12T02:30:00"])
def test_repeated_or_skipped_local_time_is_dropped_as_clock_change(time):
    records = [TRADE | {"time": time}, TRADE | {"time": "2023-11-14T17:13:20.123"}]
    actual = decode_values(records, timezone="America/New_York")
    assert actual == (EXPECTED_ROWS, {"clock_change": 1})


@pytest.mark.parametrize(
    ("record", "fields"),
    [
        ({"d": {"s": "A", "p": [1.5, 9]}, "T": TIME_MS}, "symbol=d.s price=d.p.0 time=T"),
        (["A", TIME_MS, "1.5"], "symbol=0 time=1 price=2"),
        ([TRADE], "id=n"),
        ({"s": "A", "all": [{"time": TIME_MS, "price": 1.5}]}, "trades=all symbol=$.s"),
        ({"s": "A", "all": [[1.5, TIME_MS]]}, "trades=all symbol=$.s price=0 time=1"),
        ({"time": TIME_MS, "price": 1.5}, "symbol=@key"),
    ],
)
def test_field_paths_locate_the_trade(record, fields):
    assert decode_values([record] * 2, b"A", field=fields.split()) == (EXPECTED_ROWS * 2, {})


def test_record_timestamp_can_be_the_time_and_only_integers_are_ids():
    ids = (5, "6", "a-uuid", None, 2**70)
    records = [{"symbol": 7, "price": 1, "id": trade_id} for trade_id in ids]
    rows, _ = decode_values(records, field=["time=@timestamp"])
    assert rows == [("7", START, 1.0, trade_id) for trade_id in (5, 6, -1, -1, -1)]


def test_filters_exclude_and_count_records():
    def encode_record(symbol="A", **fields):
        return encode_trade(symbol, TIME_NS, 1.5, type="trade", **fields)

    included = [encode_record(), encode_record(c=["@"], x=False)]
    excluded = [encode_record(c=["@", "I"]), encode_record(c=[37]), encode_record(x=True)]
    excluded += [{"type": "ping"}, encode_record("B")]
    flags = {"keep": ["type=trade"], "drop": ["c=I,37", "x=true"], "symbols": "a"}
    assert decode_values(included + excluded, **flags) == (EXPECTED_ROWS * 2, {"filtered": 5})


@pytest.mark.parametrize(
    "record",
    [
        *(b"", b"\xff\xfe", b"{", b"7", b"null", b"[" * 100_000, b"\xff\xff\xff\xff\x08junk"),
        *(TRADE | {"symbol": symbol} for symbol in ("", None, ["A"], "x" * 200)),
        *(TRADE | {"time": time} for time in (-5, 10**30, 9e10, "noon", True, {})),
        *(TRADE | {"price": price} for price in (True, "1,5", None, "NaN", [1])),
        b'{"comove":"retraction/2"}',
        b'{"comove":"retraction/1","trade":["\xff",1,1.5,2]}',
        b'{"comove":"retraction/1","trade":["A",1,1.5,%d]}' % 2**63,
    ],
    ids=lambda record: str(record)[:50],
)
def test_malformed_record_does_not_affect_the_others(record):
    actual = decode_values([VALID_RECORD, record, VALID_RECORD])
    assert actual == (EXPECTED_ROWS * 2, {"malformed": 1})


def test_tombstones_and_oversized_records_are_counted():
    actual = decode_values([None, VALID_RECORD, VALID_RECORD + b" " * 200], max_record_bytes=200)
    assert actual == (EXPECTED_ROWS, {"tombstone": 1, "oversized": 1})


@given(st.lists(JSON_RECORDS))
def test_record_decodes_the_same_alone_and_in_a_batch(records):
    rows, drops = decode_values([*records, VALID_RECORD])
    assert rows == [row for record in records for row in decode_values([record])[0]] + EXPECTED_ROWS
    assert len(rows) + drops.total() == len(records) + 1


def test_raw_frames_need_no_api_key():
    time, expected = "2023-11-14T22:13:20.123Z", [("A", TIME_NS, 1.5, 4)]
    match = {"type": "match", "product_id": "A", "price": "1.5", "trade_id": 4, "time": time}
    frames = [match, {"type": "heartbeat"}, b"?"]
    assert decode_values(frames, frames="coinbase") == (expected, {"malformed": 1})
    trade = {"T": "t", "S": "A", "p": 1.5, "i": 4, "t": time, "z": "C"}
    frame = [trade | {"c": ["@"]}, trade | {"c": ["I"]}]
    assert decode_values([frame], frames="alpaca") == (expected, {"filtered": 1})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"field": ["prize=p"]}, "did you mean price"),
        ({"keep": ["type"]}, "write --keep like"),
        ({"frames": "binanse"}, "did you mean binance"),
        ({"sasl": "plain", "user": "u"}, "COMOVE_KAFKA_PASSWORD"),
        ({"kafka": "u:hunter2@host:9092"}, "takes HOST:PORT"),
        ({"schema_registry": "http://u:hunter2@host"}, "COMOVE_REGISTRY_USER"),
        ({"ca": "no-such.pem"}, "cannot read certificates"),
        ({"dead_letters": "t"}, "--topic and --dead-letters must differ"),
        ({"venue": "kraken"}, "not both"),
        ({"timezone": "Mars"}, "not a known zone"),
    ],
)
def test_invalid_setting_is_reported_without_the_password(flags, message):
    with pytest.raises(InputError, match=message) as error_info:
        create_decoder(**flags)
    assert "hunter2" not in str(error_info.value)
