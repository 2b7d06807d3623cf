"""Convert a market's Kafka configuration into a connection, a decoder and a subscription."""

import os
import re
import ssl
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from comove_monitor.config.factories import create_trade_grid, get_stale_timeout, load_timezone
from comove_monitor.config.kafka import FieldFilter, KafkaConfig
from comove_monitor.config.schema import MarketConfig
from comove_monitor.config.values import read_text_file, validate_url
from comove_monitor.sources.resolution import get_venue_class
from comove_streams.errors import InputError
from comove_streams.kafka.aggregation.config import BlockConfig
from comove_streams.kafka.codecs.decoder import TradeDecoder, ValueParser
from comove_streams.kafka.codecs.field_mapping import FieldMapping, format_filter_value
from comove_streams.kafka.codecs.frames import create_frame_decoder
from comove_streams.kafka.subscription import Subscription
from comove_streams.kafka.transport.client import ConnectionConfig
from comove_streams.kafka.transport.msk import MskTokenProvider
from comove_streams.kafka.transport.producer import TopicProducer
from comove_streams.kafka.transport.topics import TopicConfig
from comove_streams.network import create_tls_context
from comove_streams.times import parse_duration
lazy from comove_streams.kafka.codecs.avro import (
    SCHEMA_ID_HEADER,
    FixedSchemaParser,
    SchemaRegistryParser,
)

_BROKER_ADDRESS = re.compile(r"([\w.-]{1,253}|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?")


def require_kafka_config(market: MarketConfig) -> tuple[KafkaConfig, str]:
    """Return the market's Kafka configuration and topic, or raise `InputError` if one is unset."""
    if not (market.kafka and market.kafka.brokers):
        raise InputError("name Kafka's brokers with --kafka HOST:PORT")
    if not market.kafka.topic:
        raise InputError("name the Kafka topic with --topic")
    return market.kafka, market.kafka.topic


def create_subscription(market: MarketConfig) -> Subscription:
    kafka, topic = require_kafka_config(market)
    validate_distinct_topics(kafka)
    top = None if market.symbols else market.top
    block_config = BlockConfig(
        create_trade_grid(market),
        market.price_rule,
        parse_duration(market.grace, "grace"),
        get_stale_timeout(market),
        parse_duration(kafka.hold, "hold"),
        top,
    )
    decoder = _create_decoder(market, kafka, needs_size=bool(top))
    connection = create_connection_config(kafka)
    return Subscription(
        connection, topic, block_config, decoder, kafka.dead_letters, kafka.until_end
    )


def create_trades_producer(market: MarketConfig) -> TopicProducer:
    """Create the producer for `feed`. A topic that it creates retains a monitor's warm-up."""
    kafka, topic = require_kafka_config(market)
    compression = None if kafka.compression == "none" else kafka.compression
    topic_config = TopicConfig.for_history(
        create_trade_grid(market), time.time_ns(), kafka.partitions
    )
    return TopicProducer(create_connection_config(kafka), topic, compression, topic_config)


def validate_distinct_topics(
    kafka: KafkaConfig, output_topics: Iterable[tuple[str, str]] = ()
) -> None:
    """Raise `InputError` if two flags name one topic. `output_topics` has (flag, topic) pairs."""
    flags_by_topic: dict[str, str] = {}
    topics = [("--topic", kafka.topic), ("--dead-letters", kafka.dead_letters), *output_topics]
    for flag, topic in topics:
        if topic and (other_flag := flags_by_topic.setdefault(topic, flag)) != flag:
            raise InputError(f"{other_flag} and {flag} must differ, but both are {topic!r}")


def create_connection_config(kafka: KafkaConfig) -> ConnectionConfig:
    addresses = [address.strip() for address in (kafka.brokers or "").split(",")]
    for address in addresses:
        match = _BROKER_ADDRESS.fullmatch(address)
        if not match or not 0 < int(match[2] or 1) < 2**16:
            # The value is omitted, because a URL given here may contain a password.
            raise InputError("--kafka takes HOST:PORT, or several separated by commas")
    brokers = ",".join(addresses)
    if kafka.sasl == "OAUTHBEARER":
        # MSK offers IAM only over TLS, and a token is a credential, like a password.
        token_provider = MskTokenProvider(brokers, kafka.aws_region)
        return ConnectionConfig(
            brokers, _create_tls_context(kafka), kafka.sasl, token_provider=token_provider
        )
    if kafka.aws_region:
        raise InputError("--aws-region needs --sasl OAUTHBEARER")
    user = kafka.user or os.environ.get("COMOVE_KAFKA_USER")
    password = os.environ.get(kafka.password_variable)
    if kafka.sasl and not (user and password):
        raise InputError(f"--sasl needs --user, and the password in {kafka.password_variable}")
    if kafka.user and not kafka.sasl:
        raise InputError("--user needs --sasl: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
    uses_tls = kafka.tls or kafka.ca or kafka.cert or kafka.key
    tls_context = _create_tls_context(kafka) if uses_tls else None
    return ConnectionConfig(brokers, tls_context, kafka.sasl, user, password)


def _create_tls_context(kafka: KafkaConfig, trust_public_cas: bool = False) -> ssl.SSLContext:
    try:
        context = create_tls_context(None if trust_public_cas else kafka.ca)
        if trust_public_cas and kafka.ca:
            context.load_verify_locations(kafka.ca)
    except OSError as error:
        raise InputError(f"cannot read certificates from {kafka.ca}: {error.strerror}") from None
    if kafka.key and not kafka.cert:
        raise InputError("--key needs --cert")
    try:
        if kafka.cert:
            # With password=None, OpenSSL would prompt on the terminal.
            password = os.environ.get("COMOVE_KAFKA_KEY_PASSWORD", "")
            context.load_cert_chain(kafka.cert, kafka.key, password)
    except OSError as error:
        raise InputError(
            f"cannot use the certificate {kafka.cert} ({error.strerror}); check --key, and "
            "COMOVE_KAFKA_KEY_PASSWORD if the key is encrypted"
        ) from None
    return context


def _create_decoder(market: MarketConfig, kafka: KafkaConfig, needs_size: bool) -> TradeDecoder:
    if sum(map(bool, (kafka.frames, kafka.avro_schema, kafka.schema_registry))) > 1:
        raise InputError("give only one of --frames, --avro-schema and --schema-registry")
    fields = kafka.fields
    mapping = FieldMapping(
        symbols=frozenset(market.symbols),
        size=fields.size if needs_size else None,
        max_bytes=kafka.max_record_bytes,
        keep=_normalize_filter(kafka.keep),
        drop=_normalize_filter(kafka.drop),
    )
    if kafka.frames and kafka.cancel:
        raise InputError("--cancel does not apply to --frames, whose cancels are read already")
    if kafka.frames:
        return create_frame_decoder(get_venue_class(kafka.frames), mapping)
    mapping = replace(
        mapping,
        symbol=fields.symbol,
        time=fields.time,
        price=fields.price,
        id=fields.id,
        trades=fields.trades,
        cancel=_normalize_filter(kafka.cancel),
        prefix_header=SCHEMA_ID_HEADER if kafka.schema_registry else None,
        timezone=load_timezone(market.timezone),
    )
    is_avro = kafka.avro_schema or kafka.schema_registry
    return TradeDecoder(mapping, _create_avro_parser(kafka) if is_avro else None)


def _normalize_filter(field_filter: FieldFilter) -> Mapping[str, frozenset[str]]:
    return {
        path: frozenset(map(format_filter_value, values)) for path, values in field_filter.items()
    }


def _create_avro_parser(kafka: KafkaConfig) -> ValueParser:
    if url := kafka.schema_registry:
        if "@" in urlsplit(validate_url(url, "schema_registry")).netloc:
            raise InputError("give the registry's login in COMOVE_REGISTRY_USER and _PASSWORD")
        user = os.environ.get("COMOVE_REGISTRY_USER")
        credentials = (user, os.environ.get("COMOVE_REGISTRY_PASSWORD", "")) if user else None
        tls_context = _create_tls_context(kafka, trust_public_cas=True)
        return SchemaRegistryParser(url, credentials, tls_context)
    try:
        return FixedSchemaParser(read_text_file(Path(kafka.avro_schema or "")))
    except ValueError as error:
        raise InputError(f"{kafka.avro_schema}: {error}") from None
