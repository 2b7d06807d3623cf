"""Parse Avro records with a fixed schema or with the schemas of a Schema Registry."""

import base64
import io
import ssl
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen
from uuid import UUID

import fastavro
from msgspec import json

from comove_streams.errors import InputError, VenueError
from comove_streams.network import get_host

MAX_SCHEMA_BYTES = 2**20
MAX_REFERENCE_DEPTH = 16
MAX_CACHED_SCHEMAS = 10_000
REQUEST_TIMEOUT_SECONDS = 10

# The record header that contains the schema id, if the value does not start with it.
SCHEMA_ID_HEADER = "__value_schema_id"

# A schema id is a zero byte and a 4-byte integer, or a one byte and a 16-byte GUID.
_ID_LENGTHS = frozendict({b"\0": 5, b"\1": 17})
_SCHEMA_NOT_FOUND = 40403


class FixedSchemaParser:
    """Parses Avro values, with or without a schema id as their prefix."""

    def __init__(self, schema_text: str) -> None:
        self._schema = _parse_schema(schema_text, {})

    def __call__(self, value: bytes) -> Any:
        try:
            return _parse_datum(value, self._schema)
        except ValueError:
            if (id_length := _ID_LENGTHS.get(value[:1])) is None:
                raise
            return _parse_datum(value[id_length:], self._schema)


class SchemaRegistryParser:
    """Parses Avro values that start with a schema id, fetching new schemas with blocking requests.

    An unavailable registry raises `VenueError`, so that the record is retried and not rejected.
    """

    def __init__(
        self, url: str, credentials: tuple[str, str] | None, tls: ssl.SSLContext | None
    ) -> None:
        self._url = url.rstrip("/")
        self._credentials = credentials
        self._tls = tls
        self._schemas: dict[bytes, Any] = {}

    def __call__(self, value: bytes) -> Any:
        if (id_length := _ID_LENGTHS.get(value[:1])) is None or len(value) < id_length:
            raise ValueError(f"no schema id in the value or the header {SCHEMA_ID_HEADER}")
        if (schema_id := value[:id_length]) not in self._schemas:
            if len(self._schemas) >= MAX_CACHED_SCHEMAS:
                self._schemas.clear()
            is_guid, number = schema_id[0], int.from_bytes(schema_id[1:])
            path = f"/schemas/guids/{UUID(int=number)}" if is_guid else f"/schemas/ids/{number}"
            try:
                self._schemas[schema_id] = self._load_schema(path, {}, 0)
            except ValueError as error:
                self._schemas[schema_id] = ValueError(f"{path}: {error}")
        if isinstance(schema := self._schemas[schema_id], ValueError):
            raise ValueError(*schema.args)
        return _parse_datum(value[id_length:], schema)

    def _load_schema(self, path: str, named_schemas: dict[str, Any], depth: int) -> Any:
        if depth > MAX_REFERENCE_DEPTH:
            raise ValueError(f"its references nest deeper than {MAX_REFERENCE_DEPTH}")
        body = self._fetch_schema(path)
        if (schema_type := body.get("schemaType", "AVRO")) != "AVRO":
            raise ValueError(f"schemaType is {schema_type}, not AVRO")
        for reference in body.get("references") or ():
            if reference["name"] not in named_schemas:
                subject = quote(reference["subject"], safe="")
                reference_path = f"/subjects/{subject}/versions/{reference['version']}"
                self._load_schema(reference_path, named_schemas, depth + 1)
        return _parse_schema(body["schema"], named_schemas)

    def _fetch_schema(self, path: str) -> dict[str, Any]:
        request = Request(self._url + path)
        registry = f"the Schema Registry at {get_host(self._url)}"
        if self._credentials:
            token = base64.b64encode(":".join(self._credentials).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        try:
            with urlopen(request, timeout=REQUEST_TIMEOUT_SECONDS, context=self._tls) as response:
                body = _parse_json_object(response.read(MAX_SCHEMA_BYTES))
        except HTTPError as error:
            with error:
                body = _parse_json_object(error.read(MAX_SCHEMA_BYTES))
            if body.get("error_code") == _SCHEMA_NOT_FOUND:
                raise ValueError("not found in the registry") from None
            if error.code in (401, 403):
                raise InputError(f"{registry} rejects the user or its password") from None
            raise VenueError(f"{registry} returned HTTP {error.code}") from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise InputError(
                    f"the certificate of {registry} is not trusted ({cause.verify_message}); "
                    "pass its certificate authority with --ca"
                ) from None
            raise VenueError(f"cannot reach {registry} ({cause})") from None
        if "schema" not in body:
            raise VenueError(
                f"{registry} returned no schema, or one over {MAX_SCHEMA_BYTES:,} bytes"
            )
        return body


def _parse_json_object(body: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return json.decode(body, type=dict[str, Any])
    return {}


def _parse_schema(text: str, named_schemas: dict[str, Any]) -> Any:
    try:
        return fastavro.parse_schema(json.decode(text), named_schemas)
    except Exception as error:  # fastavro raises arbitrary exception types for invalid input.
        raise ValueError(f"invalid Avro schema ({error})") from None


def _parse_datum(body: bytes, schema: Any) -> Any:
    stream = io.BytesIO(body)
    try:
        datum = fastavro.schemaless_reader(stream, schema)
    except Exception as error:  # fastavro raises arbitrary exception types for invalid input.
        raise ValueError(f"does not match the Avro schema ({type(error).__name__})") from None
    if stream.tell() < len(body):
        raise ValueError(f"{len(body) - stream.tell()} trailing bytes after the Avro value")
    return datum
