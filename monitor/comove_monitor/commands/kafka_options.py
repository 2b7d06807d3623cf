"""The flags of the commands that use Kafka."""

from comove_monitor.commands import options
from comove_monitor.commands.options import define_flag, define_switch

CLUSTER = {
    "kafka": define_flag(str, "Comma-separated Kafka brokers.", "HOST:PORT"),
    "topic": define_flag(str, "The Kafka topic.", "NAME"),
    "tls": define_switch("--tls", "Connect to Kafka over TLS."),
    "ca": define_flag(str, "CA certificate that signed the brokers' certificates.", "FILE"),
    "cert": define_flag(str, "Client certificate, for mutual TLS.", "FILE"),
    "key": define_flag(str, "Private key of the client certificate.", "FILE"),
    "sasl": define_flag(
        str, "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, or OAUTHBEARER for MSK's IAM.", "MECHANISM"
    ),
    "aws_region": define_flag(str, "The MSK cluster's region. Default: from --kafka.", "REGION"),
    "user": define_flag(str, "The SASL user. COMOVE_KAFKA_PASSWORD holds the password.", "NAME"),
}
CONSUMER = {
    "until_end": define_switch("--until-end", "Exit at the end of the topic."),
    "field": define_flag(
        list[str], "Path of a field, as price=data.p or symbol=@key.", "NAME=PATH"
    ),
    "keep": define_flag(list[str], "Include only matching trades, as type=trade.", "PATH=VALUES"),
    "drop": define_flag(list[str], "Exclude matching trades, as conditions=I,W.", "PATH=VALUES"),
    "cancel": define_flag(
        list[str], "Matching records cancel a trade, as type=cancel.", "PATH=VALUES"
    ),
    "frames": define_flag(str, "The records are this venue's raw frames.", "VENUE"),
    "avro_schema": define_flag(str, "The records are Avro with this schema.", "FILE"),
    "schema_registry": define_flag(
        str, "The records are Avro with this registry's schemas.", "URL"
    ),
    "timezone": options.FILES["timezone"],
    "dead_letters": define_flag(str, "Copy malformed records to this topic.", "TOPIC"),
}
WATCH = {
    "seed": define_flag(list[str], "Load this history before the topic.", "FILE|VENUE"),
    "publish": define_flag(str, "Write to PREFIX.blocks, .readings and .alerts.", "PREFIX"),
}
REDUCE = {
    "blocks_topic": define_flag(str, "The output topic. Default: TOPIC.blocks.", "NAME"),
    "group": define_flag(str, "The consumer group. Default: comove.BLOCKS-TOPIC.", "NAME"),
    "symbols": options.VENUE["symbols"],
    "top": define_flag(int, "Include traded values, which `watch --top` needs.", "N"),
}
PRODUCER = {
    "format": define_flag(str, "json (default), or arrow for batches.", "FORMAT"),
    "compression": define_flag(str, "none, gzip, snappy, lz4 or zstd (default).", "CODEC"),
    "partitions": define_flag(int, "Partition count of a new topic. Default: 12.", "N"),
}
