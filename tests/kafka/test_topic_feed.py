"""Reading a real topic: checkpoints, rejected records, gaps, seeds and changed settings."""

import asyncio
import json
import time

import pytest

from comove_streams.errors import InputError
from comove_streams.kafka.transport.producer import ProducerRecord
from comove_streams.times import HOUR, SECOND
from tests.kafka.support.commands import start_watch, watch_to_end
from tests.kafka.support.feeds import create_topic_feed, read_to_end, reduce_to_end
from tests.kafka.support.reference import export_outputs
from tests.kafka.support.trades import (
    START,
    encode_hours,
    encode_trade,
    get_expected_blocks,
    index_prices,
)
from tests.support.feeds import get_prices, run_feed
from tests.support.network import WebhookReceiver
from tests.support.released import run_comove_or_fail

pytestmark = pytest.mark.xdist_group("kafka")


def test_open_block_is_stored_with_the_positions(broker):
    topic, trade_time = broker.create_topic(), time.time_ns() + 30 * SECOND
    broker.send_records(topic, [encode_trade("A", trade_time, 5.0)])
    sink = read_to_end(broker.address, topic, block="1d")
    assert (sink.status.trade_count, sink.blocks) == (1, [])
    broker.delete_records_before(topic, 1)
    broker.send_records(topic, [encode_trade("B", trade_time, 6.0)])
    feed = create_topic_feed(broker.address, topic, block="1d")

    async def resume_feed():
        async with run_feed(feed, sink):
            await sink.wait_until(feed.peek_open_block)

    asyncio.run(resume_feed())
    assert get_prices(feed.peek_open_block()) == {"A": 5.0, "B": 6.0}
    assert feed.status.trade_count == 1


def test_rejected_records_are_logged_notified_and_sent_as_dead_letters(broker, tmp_path):
    topic = broker.create_topic()
    invalid = [ProducerRecord(b"k", value) for value in (b"{oops", None, b'{"price": 1}')]
    broker.send_records(topic, [*encode_hours(0, 1), *invalid, *encode_hours(1, 3)])
    with WebhookReceiver() as receiver:
        flags = ("--dead-letters", f"{topic}.dead", "--notify", receiver.url)
        result = watch_to_end(broker, topic, tmp_path, *flags)
    assert "Dropped 2 as malformed" in json.dumps(receiver.accepted)
    assert "Dropped 2 as malformed" in result.stderr
    assert "{oops" in result.stderr
    assert "dropped 2 malformed, 1 tombstone" in result.stderr
    assert len(export_outputs(tmp_path)["blocks"]) == 1 + 3
    dead_letters = [
        (record.key.decode(), record.value, dict(record.headers)["reason"])
        for record in broker.read_records(f"{topic}.dead")
    ]
    assert dead_letters == [
        (f"{topic}/0/4", b"{oops", b"malformed"),
        (f"{topic}/0/5", b"", b"tombstone"),
        (f"{topic}/0/6", b'{"price": 1}', b"malformed"),
    ]


def test_unparsable_topic_is_reported_and_read_again_with_the_right_fields(broker, tmp_path):
    topic = broker.create_topic(2)
    broker.send_records(topic, [value.replace(b"price", b"px") for value in encode_hours(0, 3)])
    with start_watch(broker, topic, tmp_path) as watch:
        watch.wait_until(lambda: "no record" in watch.get("/readyz")[1])
        status, text = watch.get("/readyz")
        assert (status, '"px"' in text, "price=price" in text) == (503, True, True)
    with pytest.raises(InputError, match="no price at price"):
        read_to_end(broker.address, topic)
    watch_to_end(broker, topic, tmp_path, "--field", "price=px")
    assert len(export_outputs(tmp_path)["blocks"]) == 1 + 3


def test_monitor_handles_10_001_symbols_and_lists_late_trades_on_the_page(broker, tmp_path):
    trades = [{"symbol": f"S{n}", "time": START, "price": 1} for n in range(10_001)]
    topic, late_trade = broker.create_topic(), encode_trade("A", START, 9.0)
    broker.send_records(topic, [json.dumps(trades).encode(), *encode_hours(0, 3), late_trade])
    with start_watch(broker, topic, tmp_path) as watch:
        watch.wait_until(lambda: watch.get_metric("blocks_total", origin="trades") == 2)
        (loss,) = watch.get_json("/api/status")[0]["feed"]["losses"]
        assert loss["message"].startswith("Dropped 1 as late")
        assert watch.stop() == 0


def test_drops_of_a_worker_with_wrong_fields_are_not_counted_after_the_fix(broker):
    values = [value.replace(b"price", b"px") for value in encode_hours(0, 3)]
    broker.send_records(topic := broker.create_topic(), values)
    with pytest.raises(InputError, match="no record of"):
        reduce_to_end(broker.address, topic)
    with pytest.raises(InputError, match="the filter --keep excludes its trades"):
        reduce_to_end(broker.address, topic, field=["price=px"], keep=["type=trade"])
    broker.send_records(topic, [b"{oops"])
    blocks_topic = reduce_to_end(broker.address, topic, field=["price=px"])
    sink = read_to_end(broker.address, blocks_topic)
    assert index_prices(sink.blocks) == get_expected_blocks(0, 3)
    assert +sink.status.drops == {"malformed": 1}


def test_symbols_that_match_nothing_are_an_error_at_the_end(broker):
    broker.send_records(topic := broker.create_topic(), encode_hours(0, 3))
    for source_topic in topic, reduce_to_end(broker.address, topic):
        with pytest.raises(InputError, match="the filter --symbols excludes its trades"):
            read_to_end(broker.address, source_topic, symbols="B")


def test_unordered_backlog_is_retained_with_and_without_workers(broker):
    topic = broker.create_topic(2)
    records = [
        ProducerRecord(bytes(40), value, index % 2)
        for index, symbol in enumerate("ABCDEFGHIJ")
        for value in encode_hours(0, 1_500, symbol)
    ]
    # With these keys, each partition needs more than one fetch.
    broker.send_records(topic, records)
    for source_topic in topic, reduce_to_end(broker.address, topic):
        sink = read_to_end(broker.address, source_topic)
        assert index_prices(sink.blocks) == get_expected_blocks(0, 1_500, "ABCDEFGHIJ")
        assert not +sink.status.drops


def test_records_lost_to_retention_become_a_gap(broker, caplog):
    broker.send_records(topic := broker.create_topic(), encode_hours(0, 2))
    sink = read_to_end(broker.address, topic)
    broker.send_records(topic, encode_hours(2, 7))
    broker.delete_records_before(topic, 4 * 4 + 1)
    read_to_end(broker.address, topic, sink)
    assert "retention deleted 9 records" in caplog.text
    assert "retention deleted 9 records" in sink.status.losses.pending["gap"].message
    assert sink.status.drops["lost"] == 9
    assert [block.origin for block in sink.blocks] == ["trades"] * 2 + ["gap"] * 3 + ["trades"] * 2
    empty_blocks = {START + hour * HOUR: {} for hour in (3, 4)}
    assert index_prices(sink.blocks) == get_expected_blocks(0, 7) | empty_blocks


def test_file_seed_precedes_the_topic_and_only_active_alerts_are_sent(broker, reference, tmp_path):
    split = sum(row[1] < START + 400 * HOUR + HOUR // 2 for row in reference.rows)
    lines = [",".join(map(str, row)) for row in reference.rows[:split]]
    (seed := tmp_path / "seed.csv").write_text("\n".join(["symbol,time,price,id", *lines]))
    topic = broker.create_topic(3)
    broker.send_records(topic, reference.encode_records(3, reference.rows[split - 200 :]))
    with WebhookReceiver() as receiver:
        watch_to_end(broker, topic, tmp_path, "--seed", seed, "--notify", receiver.url)
    reference.assert_matches(tmp_path)
    alerts, sent_text = reference.outputs["alerts"], json.dumps(receiver.accepted)
    latest_alerts = {alert["name"]: alert for alert in alerts}
    active_ids = {alert["id"] for alert in latest_alerts.values() if alert["status"] == "firing"}
    assert {alert["id"] for alert in alerts if alert["id"] in sent_text} == active_ids
    assert "DataLoss" not in sent_text
    assert len(active_ids) < len(latest_alerts)


def test_monitor_settings_must_match_those_of_the_workers(broker):
    topic = broker.create_topic()
    blocks_topic = f"{topic}.b"
    broker.send_records(topic, encode_hours(0, 3) + encode_hours(3, 4, "B"))
    flags = (*broker.get_flags(topic), "--until-end", "--blocks-topic", blocks_topic)
    run_comove_or_fail("reduce", *flags)
    sink = read_to_end(broker.address, blocks_topic, symbols="A")
    assert index_prices(sink.blocks) == get_expected_blocks(0, 3)
    with pytest.raises(InputError, match=r"with --block 1h.*has --block 5m.*new --blocks-topic"):
        read_to_end(broker.address, blocks_topic, block="5m")
    with pytest.raises(InputError, match="--top requires"):
        read_to_end(broker.address, blocks_topic, top=1)


def test_changed_filters_log_a_warning_and_keep_the_stored_blocks(broker, caplog):
    topic = broker.create_topic()
    broker.send_records(topic, encode_hours(0, 3) + encode_hours(3, 4, "B"))
    sink = read_to_end(broker.address, topic, symbols="A")
    read_to_end(broker.address, topic, sink, symbols="A")
    assert "were read with" not in caplog.text
    read_to_end(broker.address, topic, sink)
    assert "were read with --symbols A" in caplog.text
    assert index_prices(sink.blocks) == get_expected_blocks(0, 3)
