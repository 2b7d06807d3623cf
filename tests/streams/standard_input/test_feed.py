"""The feed of JSON Lines, on files and pipes."""

import asyncio
import json
import os
import tracemalloc

import pytest

from comove_streams.block_grid import BlockGrid
from comove_streams.errors import InputError
from comove_streams.feed import Clock
from comove_streams.kafka.codecs.field_mapping import FieldMapping
from comove_streams.standard_input import feed as feed_module
from comove_streams.standard_input.feed import MAX_HOLD, StandardInputFeed
from comove_streams.standard_input.reader import MAX_LINE_BYTES, TradeLineReader
from comove_streams.times import HOUR, MINUTE, SECOND

START = 472_000 * HOUR


class RecordingSink:
    def __init__(self):
        self.blocks, self.metadata, self.is_caught_up = [], {}, False

    @property
    def last_end(self):
        return self.blocks[-1][0] if self.blocks else None

    async def get_metadata(self, key):
        return self.metadata.get(key)

    async def write_blocks(self, blocks, metadata):
        self.blocks += [(block.end, block.to_dict()) for block in blocks]
        self.metadata |= metadata

    async def mark_caught_up(self):
        self.is_caught_up = True


def encode_trade(symbol, minute, price):
    return json.dumps({"symbol": symbol, "time": START + minute * MINUTE, "price": price}).encode()


def create_feed(descriptor, minute):
    reader = TradeLineReader(descriptor, FieldMapping())
    feed = StandardInputFeed(BlockGrid(HOUR), reader, 15 * SECOND, MINUTE)
    feed.clock = Clock(START + minute * MINUTE, speed=0)
    return feed


@pytest.fixture
def run_feed(tmp_path):
    def run(content, sink, minute=1_000):
        (path := tmp_path / "input").write_bytes(content)
        with path.open("rb") as file:
            feed = create_feed(file.fileno(), minute)
            asyncio.run(feed.run(sink))
        return feed

    return run


def test_bom_crlf_blank_lines_and_a_missing_last_newline_lose_nothing(run_feed):
    lines = [encode_trade("A", 1, 1), b"", encode_trade("A", 70, 2), b"[", encode_trade("B", 71, 3)]
    feed = run_feed(b"\xef\xbb\xbf" + b"\r\n".join(lines), sink := RecordingSink())
    assert sink.blocks == [(START + HOUR, {"A": 1}), (START + 2 * HOUR, {"A": 2, "B": 3})]
    assert +feed.status.drops == {"malformed": 1}
    assert "Line 4:" in feed.status.losses.latest["malformed"].message


def test_unfinished_block_continues_in_the_next_run(run_feed):
    first_lines = b"\n".join([encode_trade("A", 1, 1), encode_trade("A", 61, 2)])
    run_feed(first_lines, sink := RecordingSink(), minute=62)
    assert sink.blocks == [(START + HOUR, {"A": 1})]
    feed = run_feed(b"\n".join([encode_trade("A", 1, 9), encode_trade("B", 90, 3)]), sink)
    assert sink.blocks[1:] == [(START + 2 * HOUR, {"A": 2, "B": 3})]
    assert +feed.status.drops == {"replayed": 1}


def test_oversized_line_is_dropped_in_bounded_memory(run_feed):
    content = b"\n".join([b"x" * 30 * MAX_LINE_BYTES, encode_trade("A", 1, 1)])
    tracemalloc.start()
    feed = run_feed(content, sink := RecordingSink())
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (+feed.status.drops, len(sink.blocks)) == ({"oversized": 1}, 1)
    assert peak_bytes < 15 * MAX_LINE_BYTES


@pytest.mark.parametrize("line_count", [1, 500])
def test_input_in_another_format_is_rejected(run_feed, line_count):
    with pytest.raises(InputError, match=r"no readable trade; see line 1 .*A,1700000000,5"):
        run_feed(b"A,1700000000,5\n" * line_count, RecordingSink())


@pytest.mark.parametrize(("clock_minute", "is_live"), [(59, True), (1_000, False)])
def test_idle_input_is_stale_and_closes_only_a_live_block(monkeypatch, clock_minute, is_live):
    monkeypatch.setattr(feed_module, "POLL_INTERVAL_SECONDS", 0.001)
    read_descriptor, write_descriptor = os.pipe()
    feed, sink = create_feed(read_descriptor, clock_minute), RecordingSink()

    async def wait_for_condition(condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.001)

    async def run_scenario():
        task = asyncio.create_task(feed.run(sink))
        os.write(write_descriptor, b"".join(encode_trade(name, 59, 1) + b"\n" for name in "ABC"))
        await wait_for_condition(lambda: feed.status.is_receiving)
        assert (sink.is_caught_up, feed.peek_open_block() is not None) == (is_live, is_live)
        feed.clock.feed_origin += 5 * MINUTE
        await wait_for_condition(lambda: feed.status.stale_reason)
        assert not sink.blocks
        feed.clock.feed_origin += MAX_HOLD
        feed.status.stale_reason = None
        await wait_for_condition(lambda: sink.blocks if is_live else feed.status.stale_reason)
        task.cancel()
        await asyncio.wait([task])

    try:
        asyncio.run(run_scenario())
    finally:
        os.close(read_descriptor)
        os.close(write_descriptor)
    assert len(sink.blocks) == is_live
    assert (b'"A"' in sink.metadata["open_trades"]) != is_live
