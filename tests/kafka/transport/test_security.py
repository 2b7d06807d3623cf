"""TLS, mutual TLS and SASL, on the broker's listeners."""

import base64
import json
import time

import pytest

from comove_streams.errors import InputError, VenueError
from comove_streams.kafka.transport.msk import MskTokenProvider, TokenError
from tests.kafka.support.feeds import read_to_end
from tests.kafka.support.trades import encode_hours, get_expected_blocks, index_prices
from tests.support.processes import run_comove

pytestmark = pytest.mark.xdist_group("kafka")

FILE_NAMES = {"ca": "ca.pem", "cert": "reader.pem", "key": "reader.key"}
EXPECTED_BLOCKS = get_expected_blocks(0, 2)


@pytest.fixture(scope="module")
def read_blocks(broker, read_only_user):
    """Fill the user's topic, and return a function that reads it through a listener."""
    broker.send_records(read_only_user.topic, encode_hours(0, 2))

    def read_blocks(listener, topic=read_only_user.topic, file_flags=("ca",), **flags):
        flags |= {flag: str(broker.directory / FILE_NAMES[flag]) for flag in file_flags}
        return index_prices(read_to_end(broker.listeners[listener], topic, **flags).blocks)

    return read_blocks


def test_tls_requires_a_trusted_certificate(read_blocks):
    assert read_blocks("TLS") == EXPECTED_BLOCKS
    with pytest.raises(InputError, match="not trusted"):
        read_blocks("TLS", file_flags=(), tls=True)
    with pytest.raises(VenueError, match="check --tls"):
        read_blocks("TLS", file_flags=())


def test_mutual_tls_requires_a_client_certificate(read_blocks):
    assert read_blocks("MUTUAL", file_flags=("ca", "cert", "key")) == EXPECTED_BLOCKS
    with pytest.raises(VenueError, match="--cert"):
        read_blocks("MUTUAL")


@pytest.mark.parametrize("sasl", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_sasl_user_needs_only_read_permission(read_blocks, read_only_user, monkeypatch, sasl):
    monkeypatch.setenv("COMOVE_KAFKA_PASSWORD", read_only_user.password)
    assert read_blocks("LOGIN", sasl=sasl, user="reader") == EXPECTED_BLOCKS
    with pytest.raises(InputError, match="denies this user access to the topic 'other'"):
        read_blocks("LOGIN", "other", sasl=sasl, user="reader")
    monkeypatch.setenv("COMOVE_KAFKA_PASSWORD", "hunter2")
    with pytest.raises(InputError, match="rejects the user 'reader' or its password"):
        read_blocks("LOGIN", sasl=sasl, user="reader")


def test_oauthbearer_sends_the_token_of_the_provider(read_blocks, monkeypatch):
    """This broker cannot verify an IAM token, so an unsigned JSON Web Token replaces it."""

    def encode_part(claims):
        return base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")

    def fail_to_sign(_):
        raise TokenError("cannot sign an IAM token: no AWS credentials")

    claims = {"sub": "reader", "exp": time.time() + 900}
    token = f"{encode_part({'alg': 'none'})}.{encode_part(claims)}."
    flags = {"sasl": "oauthbearer", "aws_region": "eu-west-1"}
    monkeypatch.setattr(MskTokenProvider, "_sign_token", lambda _: token)
    assert read_blocks("LOGIN", **flags) == EXPECTED_BLOCKS
    monkeypatch.setattr(MskTokenProvider, "_sign_token", fail_to_sign)
    with pytest.raises(VenueError, match="no AWS credentials"):
        read_blocks("LOGIN", **flags)


@pytest.mark.usefixtures("read_blocks")
def test_password_is_neither_printed_nor_stored(broker, read_only_user, tmp_path):
    flags = ("--kafka", broker.listeners["LOGIN"], "--ca", broker.directory / "ca.pem")
    flags += ("--topic", read_only_user.topic, "--sasl", "plain", "--user", "reader", "--until-end")
    flags += ("--state", tmp_path, "--listen", "127.0.0.1:0")
    for password, exit_code in ("hunter2", 2), (read_only_user.password, 0):
        result = run_comove("watch", *flags, environment={"COMOVE_KAFKA_PASSWORD": password})
        stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
        assert result.returncode == exit_code, result.stderr
        assert password.encode() not in (result.stdout + result.stderr).encode() + stored
