"""Describe the endpoints in OpenAPI 3.1."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aiohttp.typedefs import Handler
from msgspec import json

from comove_monitor import __version__
from comove_monitor.web.schema.parameters import FORMAT, Parameter

JSON_MEDIA_TYPE = "application/json"

_TEXT_CONTENT = {"schema": {"type": "string"}}
_ERRORS = {
    "400": "A parameter is invalid.",
    "401": "The token is missing or wrong.",
    "403": "No token is set, and the Host header is not a loopback address.",
    "404": "The market, symbol or time is not stored.",
    "413": "The result exceeds a size limit.",
    "503": "The monitor is busy or not ready.",
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A GET route. The docstring of `handler` is its summary.

    `response` is the type of a JSON response, or the media type of any other.
    """

    path: str
    handler: Handler
    response: Any
    parameters: Sequence[Parameter[Any]] = ()


def build_openapi_document(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    types = [str if isinstance(each.response, str) else each.response for each in endpoints]
    schemas, components = json.schema_components(types, ref_template="#/components/schemas/{name}")
    return {
        "openapi": "3.1.0",
        "info": {"title": "comove", "version": __version__},
        # This is relative to the document, so it is also valid behind a proxy with a path prefix.
        "servers": [{"url": ".."}],
        "security": [{}, {"bearer": []}, {"basic": []}],
        "paths": {
            endpoint.path: {"get": _describe_operation(endpoint, schema)}
            for endpoint, schema in zip(endpoints, schemas, strict=True)
        },
        "components": {
            "schemas": components,
            "securitySchemes": {
                scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")
            },
        },
    }


def _describe_operation(endpoint: Endpoint, schema: dict[str, Any]) -> dict[str, Any]:
    media_type = endpoint.response if isinstance(endpoint.response, str) else JSON_MEDIA_TYPE
    content = {media_type: {"schema": schema}}
    if FORMAT in endpoint.parameters:
        content["text/csv"] = _TEXT_CONTENT
    errors = {
        status: {"description": description, "content": {"text/plain": _TEXT_CONTENT}}
        for status, description in _ERRORS.items()
    }
    return {
        "operationId": endpoint.handler.__name__,
        "summary": inspect.getdoc(endpoint.handler),
        "parameters": [
            {
                "name": parameter.name,
                "in": "query",
                "description": parameter.description,
                "required": parameter.is_required,
                "schema": dict(parameter.schema),
            }
            for parameter in endpoint.parameters
        ],
        "responses": {"200": {"description": "Success.", "content": content}, **errors},
    }
