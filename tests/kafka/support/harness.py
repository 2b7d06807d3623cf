"""Build fetch results in memory, for tests that need no broker."""

from aiokafka.record.default_records import DefaultRecordBatchBuilder

from comove_streams.block_grid import BlockGrid
from comove_streams.kafka.aggregation.checkpoint import TopicCheckpoint, decode_checkpoint
from comove_streams.kafka.aggregation.config import BlockConfig
from comove_streams.kafka.aggregation.processor import TopicProcessor
from comove_streams.kafka.codecs.decoder import TradeDecoder
from comove_streams.kafka.codecs.field_mapping import FieldMapping
from comove_streams.kafka.loss_reporter import TopicLossReporter
from comove_streams.kafka.transport.records import FetchResult
from comove_streams.losses import LossLog
from comove_streams.times import HOUR, MILLISECOND, SECOND
from tests.kafka.support.trades import START, encode_trade, index_prices

HOURLY_CONFIG = BlockConfig(BlockGrid(HOUR))


def build_record_batch(values, offset=0, timestamp=START, key=None, headers=()):
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 2**30)
    for index, value in enumerate(values):
        builder.append(index, timestamp // MILLISECOND, key, value, list(headers))
    return offset.to_bytes(8) + bytes(builder.build())[8:] if values else b""


def encode_tick(partition, time):
    """Encode a trade in the partition's own symbol, priced at its seconds since `START`."""
    return encode_trade(f"P{partition}", time, (time - START) / SECOND)


class ProcessorHarness:
    """Drives a `TopicProcessor` with one fetch per second of a simulated clock."""

    def __init__(self, partition_count, now, config=HOURLY_CONFIG, decoder=None):
        self._decoder = decoder or TradeDecoder(FieldMapping(size="size" if config.top else None))
        self._losses = LossLog()
        self.now, self.config, self.end_offsets = now, config, [0] * partition_count
        self.processor = self._create_processor(TopicCheckpoint("t", config.spec))

    @property
    def blocks(self):
        return index_prices(self.processor.blocks)

    @property
    def drops(self):
        return +self.processor.merger.drops

    def report_losses(self):
        """Return the messages that are due for a notification, by reason."""
        self.reporter.report_losses()
        return {loss.reason: loss.message for loss in self._losses.pop_pending()}

    def restart(self):
        blocks, checkpoint = self.processor.blocks, self.processor.serialize_checkpoint()
        self.processor = self._create_processor(decode_checkpoint(checkpoint))
        self.processor.blocks = blocks

    def fetch(self, values=None, lagging=(), timestamp=None, lag=1):
        """Process new `values`, by partition. `lagging` partitions have `lag` unread records."""
        self.now += SECOND
        fetches, partition_count = [], len(self.end_offsets)
        for partition, position in self.processor.get_fetch_positions(partition_count).items():
            new_values, offset = (values or {}).get(partition, []), self.end_offsets[partition]
            self.end_offsets[partition] += len(new_values)
            end_offset = self.end_offsets[partition] + lag * (partition in lagging)
            batch_timestamp = self.now if timestamp is None else timestamp
            data = build_record_batch(new_values, offset, batch_timestamp)
            fetches.append(FetchResult(partition, position or 0, end_offset, self.now, data))
        self.processor.process_fetches(fetches, partition_count, self.now)

    def run_until(self, time, delays=None, lagging=()):
        """Advance to `time`. Each partition in `delays` trades every second, with that delay."""
        while self.now < time:
            values = {
                partition: [encode_tick(partition, self.now - delay)]
                for partition, delay in (delays or {}).items()
            }
            self.fetch(values, lagging)

    def _create_processor(self, checkpoint):
        processor = TopicProcessor(checkpoint, self.config, self._decoder)
        self.reporter = TopicLossReporter("t", processor, self._losses)
        return processor
