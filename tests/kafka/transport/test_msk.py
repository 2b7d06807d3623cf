"""IAM tokens from AWS's signer, with fake credentials and no network."""

import asyncio
import base64
import os
from urllib.parse import parse_qs, urlsplit

import pytest

from comove_streams.errors import InputError
from comove_streams.kafka.transport import msk
from comove_streams.kafka.transport.msk import TokenError
from tests.kafka.support.feeds import create_topic_feed


@pytest.fixture(autouse=True)
def isolate_aws_credentials(monkeypatch, tmp_path):
    """Disable all of botocore's credential sources, including the metadata service."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, str(tmp_path / "missing"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def create_connection(address="127.0.0.1:1", **flags):
    """Return the connection's settings, without connecting."""
    return create_topic_feed(address, "t", sasl="oauthbearer", **flags).subscription.connection


def test_token_is_signed_for_the_region_and_sent_only_over_tls(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "TESTKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
    options = create_connection(aws_region="eu-west-1").get_client_options()
    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    token = asyncio.run(options["sasl_oauth_token_provider"].token())
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)
    assert query["Action"] == ["kafka-cluster:Connect"]
    key, _, region, service, _ = query["X-Amz-Credential"][0].split("/")
    assert (key, region, service) == ("TESTKEY", "eu-west-1", "kafka-cluster")


@pytest.mark.parametrize("host", ["b-1.demo.abc123.c2.kafka", "boot-abc123.c1.kafka-serverless"])
def test_region_is_read_from_the_broker_name(host):
    assert msk.MskTokenProvider(f"{host}.us-east-2.amazonaws.com:9098", None).region == "us-east-2"


def test_missing_credentials_region_and_signer_are_explained(monkeypatch):
    with pytest.raises(TokenError, match="no AWS credentials"):
        asyncio.run(create_connection(aws_region="eu-west-1").token_provider.token())
    with pytest.raises(InputError, match="needs --aws-region"):
        create_connection()
    monkeypatch.setattr(msk, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="pip install aws-msk-iam-sasl-signer-python"):
        create_connection(aws_region="eu-west-1")
