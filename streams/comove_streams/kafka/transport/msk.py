"""Authenticate to Amazon MSK with IAM, through SASL/OAUTHBEARER and AWS's signer package."""

import asyncio
import re
import time
from importlib.util import find_spec

from aiokafka.abc import AbstractTokenProvider
lazy from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

from comove_streams.errors import InputError

# A token is valid for 15 minutes, but the temporary credentials that signed it may expire sooner.
TOKEN_REUSE_SECONDS = 60.0

_BROKER_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com\b")


class TokenError(OSError):
    """No token could be signed. As an `OSError`, aiokafka treats it as a failed connection."""


class MskTokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Signs tokens with the default AWS credentials. `region` defaults to that of `brokers`."""

    def __init__(self, brokers: str, region: str | None) -> None:
        if not find_spec("aws_msk_iam_sasl_signer"):
            raise InputError(
                "--sasl OAUTHBEARER needs AWS's signer: pip install aws-msk-iam-sasl-signer-python"
            )
        match = _BROKER_REGION.search(brokers)
        self.region = region or (match and match[1])
        if not self.region:
            raise InputError("--sasl OAUTHBEARER needs --aws-region: no broker's name has a region")
        self._token = ""
        self._expires_at = 0.0

    async def token(self) -> str:
        if time.time() >= self._expires_at:
            self._token = await asyncio.to_thread(self._sign_token)
            self._expires_at = time.time() + TOKEN_REUSE_SECONDS
        return self._token

    def _sign_token(self) -> str:
        try:
            return str(MSKAuthTokenProvider.generate_auth_token(self.region)[0])
        except AttributeError:
            # The signer dereferences the None that botocore returns if it finds no credentials.
            cause = "no AWS credentials were found; set AWS_PROFILE or AWS_ACCESS_KEY_ID"
        except Exception as error:  # Each of botocore's credential providers has its own errors.
            cause = str(error)
        raise TokenError(f"cannot sign an IAM token: {cause}")
