"""Test which certificate authorities the TLS clients trust."""

import asyncio
import shutil
import ssl
import subprocess

import certifi
import pytest
from aiohttp import web

from comove_streams.block_grid import BlockGrid
from comove_streams.errors import VenueError
from comove_streams.live.venue_feed import VenueFeed, VenueFeedConfig
from comove_streams.network import create_tls_context, get_tls_context
from comove_streams.times import HOUR
from comove_streams.venues.base import RetryableError, VenueOptions
from tests.support.environment import skip_or_fail
from tests.support.feeds import FastReconnectCoinbase


@pytest.fixture
def server_certificate(tmp_path, monkeypatch):
    """Hide the system's certificates, and return the paths of a self-signed one and its key."""
    if not shutil.which("openssl"):
        skip_or_fail("openssl is not installed")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "missing"))
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    get_tls_context.cache_clear()
    yield str(tmp_path / "certificate.pem"), str(tmp_path / "key.pem")
    get_tls_context.cache_clear()


def run_against_tls_server(server_certificate, check_feed):
    async def handle_request(_):
        return web.json_response({"epoch": 1}, status=200)

    async def run_scenario():
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(*server_certificate)
        app = web.Application()
        app.router.add_get("/{path:.*}", handle_request)
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
        address = f"127.0.0.1:{runner.addresses[0][1]}"
        venue = FastReconnectCoinbase(VenueOptions(f"wss://{address}", f"https://{address}"))
        feed = VenueFeed(venue, BlockGrid(HOUR), VenueFeedConfig())
        try:
            async with feed.rest:
                await check_feed(feed)
        finally:
            await runner.cleanup()

    asyncio.run(run_scenario())


def test_clients_trust_certifi_without_system_certificates(server_certificate, monkeypatch):
    monkeypatch.setattr(certifi, "where", lambda: server_certificate[0])

    async def check_feed(feed):
        assert await feed.rest.fetch_json("/time") == {"epoch": 1}
        reason, _ = await feed.connection.attempt_connection()
        assert reason == "the WebSocket handshake returned HTTP 200"

    run_against_tls_server(server_certificate, check_feed)


def test_untrusted_certificate_is_named_as_the_cause_and_is_fatal(server_certificate):
    async def check_feed(feed):
        with pytest.raises(RetryableError, match=r"not trusted.*SSL_CERT_FILE"):
            await feed.rest.fetch_json("/time")
        with pytest.raises(VenueError, match=r"not trusted.*SSL_CERT_FILE"):
            await asyncio.wait_for(feed.connection.run(), 30)

    run_against_tls_server(server_certificate, check_feed)


def test_cafile_is_the_only_trusted_authority(server_certificate):
    assert create_tls_context(server_certificate[0]).cert_store_stats()["x509"] == 1
    assert create_tls_context().cert_store_stats()["x509"] > 50
