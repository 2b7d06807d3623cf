"""The schema of a market's Kafka settings, and the flags that override them."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from comove_streams.errors import InputError

TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,240}$")]
FieldPath = Annotated[str, Meta(min_length=1, max_length=200)]
FieldFilter = dict[str, list[str | int | bool]]


class KafkaFieldsConfig(Struct, frozen=True, forbid_unknown_fields=True):
    symbol: FieldPath = "symbol"
    time: FieldPath = "time"
    price: FieldPath = "price"
    id: FieldPath = "id"
    size: FieldPath = "size"
    trades: FieldPath | None = None


class KafkaConfig(Struct, frozen=True, forbid_unknown_fields=True):
    brokers: str | None = None
    topic: TopicName | None = None
    until_end: bool = False
    hold: str = "10m"
    seed: list[str] = []

    tls: bool = False
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    aws_region: Annotated[str, Meta(pattern=r"^[a-z0-9-]{1,40}$")] | None = None
    user: str | None = None
    password_variable: str = "COMOVE_KAFKA_PASSWORD"

    fields: KafkaFieldsConfig = field(default_factory=KafkaFieldsConfig)
    keep: FieldFilter = {}
    drop: FieldFilter = {}
    cancel: FieldFilter = {}
    frames: str | None = None
    avro_schema: str | None = None
    schema_registry: str | None = None
    max_record_bytes: Annotated[int, Meta(ge=1)] = 16 * 2**20

    dead_letters: TopicName | None = None
    publish: TopicName | None = None

    blocks_topic: TopicName | None = None
    group: Annotated[str, Meta(min_length=1)] | None = None
    session_timeout: str = "10s"

    format: Literal["json", "arrow"] = "json"
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "zstd"
    partitions: Annotated[int, Meta(ge=1, le=10_000)] = 12


def pop_kafka_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Remove the Kafka flags from `flags`, and return them as raw `KafkaConfig` settings."""
    settings = {name: flags.pop(name) for name in KafkaConfig.__struct_fields__ if name in flags}
    if "kafka" in flags:
        settings["brokers"] = flags.pop("kafka")
    if "sasl" in settings:
        settings["sasl"] = settings["sasl"].upper()
    if "field" in flags:
        settings["fields"] = dict(_parse_assignments("field", flags.pop("field"), "price=data.p"))
    for name in settings.keys() & {"keep", "drop", "cancel"}:
        field_filter: dict[str, list[str]] = {}
        for path, values in _parse_assignments(name, settings[name], "type=trade,match"):
            field_filter.setdefault(path, []).extend(values.split(","))
        settings[name] = field_filter
    return settings


def merge_kafka_settings(
    section: dict[str, Any] | None, overrides: dict[str, Any]
) -> dict[str, Any] | None:
    """Apply `overrides` to the file's Kafka section. Return None if both are empty."""
    if not (section and overrides):
        return section or overrides or None
    return section | overrides | {"fields": section["fields"] | overrides.get("fields", {})}


def _parse_assignments(flag: str, arguments: Iterable[str], example: str) -> list[tuple[str, str]]:
    assignments = []
    for argument in arguments:
        name, separator, value = argument.partition("=")
        if not (name and separator):
            raise InputError(f"write --{flag} like {example}, not {argument!r}")
        assignments.append((name, value))
    return assignments
