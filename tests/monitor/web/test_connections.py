"""The server's idle timeout and connection limit."""

import asyncio
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from comove_monitor.config.schema import Config
from comove_monitor.web import connections, server
from tests.support.network import fetch_url


def run_with_server(function):
    async def run_function():
        config = Config(listen="127.0.0.1:0")
        service = SimpleNamespace(
            config=config, markets=[], delivery_workers=[], crashed_markets={}
        )
        async with server.serve_http(service) as url, asyncio.timeout(30):
            await function(url)

    asyncio.run(run_function())


@pytest.mark.parametrize(
    "request_bytes",
    [b"", b"GET /healthz HTTP/1.1\r\n", b"GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"],
    ids=["no request", "incomplete request", "after a response"],
)
def test_idle_connection_is_closed(request_bytes, monkeypatch):
    async def read_until_closed(url):
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        writer.write(request_bytes)
        assert (b"200 OK" in await reader.read()) == request_bytes.endswith(b"\r\n\r\n")
        writer.close()

    monkeypatch.setattr(server, "IDLE_TIMEOUT_SECONDS", 0.2)
    run_with_server(read_until_closed)


def test_oldest_connections_above_the_limit_are_closed_and_a_probe_succeeds(monkeypatch):
    async def open_idle_connections(url):
        port = urlsplit(url).port
        streams = [await asyncio.open_connection("127.0.0.1", port) for _ in range(40)]
        assert await asyncio.to_thread(fetch_url, f"{url}healthz") == (200, "ok\n")
        # The probe used one of the 16 connections.
        assert [await reader.read() for reader, _ in streams[:25]] == [b""] * 25
        assert not any(reader.at_eof() for reader, _ in streams[25:])
        for _, writer in streams:
            writer.close()

    monkeypatch.setattr(connections.resource, "getrlimit", lambda _: (128, 128))
    run_with_server(open_idle_connections)
