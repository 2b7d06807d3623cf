"""Decoding of Avro records, with a schema file or a mock Schema Registry."""

import io
import json
import ssl
import threading
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID

import certifi
import fastavro
import pytest

from comove_streams.errors import InputError, VenueError
from tests.kafka.support.decoding import EXPECTED_ROWS, VALID_RECORD, create_decoder, decode_values
from tests.kafka.support.feeds import create_topic_feed

PRICE_TYPE = {"type": "fixed", "name": "Price", "size": 8, "logicalType": "decimal"}
PRICE_TYPE |= {"precision": 12, "scale": 2}
GUID = UUID("0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0")


def build_schema(price_type=PRICE_TYPE):
    time_type = {"type": "long", "logicalType": "timestamp-millis"}
    types = {"symbol": ["null", "string"], "price": price_type, "time": time_type}
    fields = [{"name": name, "type": field_type} for name, field_type in types.items()]
    return {"type": "record", "name": "T", "fields": fields}


def encode_avro(schema_id=None):
    time = datetime(2023, 11, 14, 22, 13, 20, 123_000, UTC)
    trade = {"symbol": "A", "time": time, "price": Decimal("1.5")}
    fastavro.schemaless_writer(stream := io.BytesIO(), build_schema(), trade)
    header = b"" if schema_id is None else b"\0" + schema_id.to_bytes(4)
    return header + stream.getvalue()


@pytest.fixture
def registry():
    """Serve a mock registry. Set its `error_status` to make every request fail."""
    reference = {"name": "Price", "subject": "common/price", "version": 2}
    responses = {
        "/schemas/ids/1": {"schema": json.dumps(build_schema())},
        f"/schemas/guids/{GUID}": {"schema": json.dumps(build_schema())},
        "/schemas/ids/2": {"schema": json.dumps(build_schema("Price")), "references": [reference]},
        "/schemas/ids/3": {"schema": "syntax = 'proto3';", "schemaType": "PROTOBUF"},
        "/subjects/common%2Fprice/versions/2": {"schema": json.dumps(PRICE_TYPE)},
    }

    class RegistryHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.authorization_headers.append(self.headers["Authorization"])
            self.send_response(server.error_status or (200 if self.path in responses else 404))
            self.end_headers()
            body = {} if server.error_status else responses.get(self.path, {"error_code": 40403})
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), RegistryHandler) as server:
        server.authorization_headers, server.error_status = [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_schema_file_decodes_records_with_or_without_a_header(tmp_path):
    (path := tmp_path / "trade.avsc").write_text(json.dumps(build_schema()))
    records = [encode_avro(), encode_avro(3), encode_avro()[:-2], encode_avro() + b"!"]
    assert decode_values(records, avro_schema=str(path)) == (EXPECTED_ROWS * 2, {"malformed": 2})


def test_invalid_schema_file_is_rejected(tmp_path):
    (path := tmp_path / "trade.avsc").write_text('{"type": "record"}')
    with pytest.raises(InputError, match="invalid Avro schema"):
        create_decoder(avro_schema=str(path))


def test_registry_schemas_are_fetched_once_with_credentials(registry, monkeypatch):
    monkeypatch.setenv("COMOVE_REGISTRY_USER", "u")
    monkeypatch.setenv("COMOVE_REGISTRY_PASSWORD", "p")
    records = [*map(encode_avro, (1, 2, 3, 9)), VALID_RECORD] * 2
    actual = decode_values(records, schema_registry=registry.url)
    assert actual == (EXPECTED_ROWS * 4, {"malformed": 6})
    assert registry.authorization_headers == ["Basic dTpw"] * 5


@pytest.mark.parametrize("schema_id", [b"\1" + GUID.bytes, b"\0\0\0\0\1"], ids=["guid", "id"])
def test_schema_id_may_be_in_a_record_header_or_prefix_the_value(registry, schema_id):
    decoder, headers = (
        create_decoder(schema_registry=registry.url),
        [("__value_schema_id", schema_id)],
    )
    actual = decode_values([encode_avro(), None], decoder=decoder, headers=headers)
    assert actual == (EXPECTED_ROWS, {"tombstone": 1})
    assert decode_values([schema_id + encode_avro()], decoder=decoder) == (EXPECTED_ROWS, {})


def test_brokers_and_registry_are_trusted_without_system_certificates(monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_: None)
    subscription = create_topic_feed(
        "127.0.0.1:1", "t", tls=True, schema_registry="https://127.0.0.1:1"
    ).subscription
    expected = ssl.create_default_context(cafile=certifi.where()).get_ca_certs()
    for context in subscription.connection.tls, subscription.decoder._parse_value._tls:
        assert len(context.get_ca_certs()) == len(expected) > 0


@pytest.mark.parametrize(
    ("status", "error_type"), [(503, VenueError), (404, VenueError), (401, InputError)]
)
def test_registry_failure_does_not_reject_the_record(registry, status, error_type):
    decoder, registry.error_status = create_decoder(schema_registry=registry.url), status
    with pytest.raises(error_type, match="Schema Registry"):
        decode_values([encode_avro(1)], decoder=decoder)
    registry.error_status = None
    assert decode_values([encode_avro(1)], decoder=decoder) == (EXPECTED_ROWS, {})
