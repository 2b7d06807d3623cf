"""Parsing all JSON objects of a fetch in one call is equivalent to parsing each."""

import pytest

from comove_streams.kafka.codecs import json_objects
from comove_streams.kafka.codecs.field_mapping import FieldMapping
from comove_streams.kafka.transport.records import FetchedRecords, FetchResult
from tests.kafka.support.decoding import EXPECTED_ROWS, TIME_MS, VALID_RECORD, decode_values
from tests.kafka.support.harness import build_record_batch

TRADE = {"symbol": "A", "time": TIME_MS, "price": 1.5}
OPEN_RECORD = VALID_RECORD[:-1]


def test_objects_with_trailing_whitespace_are_parsed_at_once():
    records = FetchedRecords(FetchResult(0, 0, 0, 0, build_record_batch([VALID_RECORD + b"\r\n"])))
    table = json_objects.JsonParser(FieldMapping()).parse_objects(records.values)
    assert table.get_column("price").tolist() == [1.5]


@pytest.mark.parametrize(
    "records",
    [
        [VALID_RECORD * 2],
        [VALID_RECORD * 2, b""],
        [VALID_RECORD * 2, OPEN_RECORD + b",", b'"a":1}'],
        [VALID_RECORD * 2, OPEN_RECORD + b',"a":"}', b'{"}'],
        [VALID_RECORD * 2, OPEN_RECORD + b',"a":[{}', b"{}]}"],
    ],
)
def test_documents_that_do_not_coincide_with_records_are_malformed(records):
    assert decode_values([*records, VALID_RECORD]) == (EXPECTED_ROWS, {"malformed": len(records)})


@pytest.mark.parametrize("value", [b'"\xff"', b"1e999"])
def test_invalid_unused_field_is_ignored_whatever_the_other_records(value):
    record = OPEN_RECORD + b',"a":%s}' % value
    assert decode_values([record]) == (EXPECTED_ROWS, {})
    assert decode_values([record, None]) == (EXPECTED_ROWS, {"tombstone": 1})


def test_chunks_may_differ_in_their_types(monkeypatch):
    monkeypatch.setattr(json_objects, "RECORDS_PER_CHUNK", 2)
    other = {"symbol": 7, "time": str(TIME_MS), "price": 2, "id": 2**70}
    records = [TRADE, TRADE | {"symbol": "B", "id": 4}, other, other, TRADE | {"id": 5}]
    expected = [row for record in records for row in decode_values([record, None])[0]]
    assert len(expected) == 5
    assert decode_values(records) == (expected, {})


def test_field_name_may_contain_a_quote():
    record = {'"s': "A", "time": TIME_MS, "price": 1.5}
    assert decode_values([record], field=['symbol="s']) == (EXPECTED_ROWS, {})
