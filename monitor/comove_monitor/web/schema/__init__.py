"""The parameters, responses and OpenAPI description of the HTTP API."""
