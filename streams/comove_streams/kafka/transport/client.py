"""Connect to a cluster, and classify and describe its errors."""

import asyncio
import ssl
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from aiokafka import errors
from aiokafka.client import AIOKafkaClient
from aiokafka.conn import collect_hosts, create_conn

from comove_streams.errors import InputError, VenueError
from comove_streams.kafka.transport.msk import MskTokenProvider, TokenError

REQUEST_TIMEOUT_SECONDS = 15
STOP_TIMEOUT_SECONDS = 2.0
# `TimeoutError` is an `OSError`.
RETRIABLE_ERRORS = (errors.KafkaError, OSError, EOFError, VenueError)

_AUTHORIZATION_ERRORS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)
# The event loop stores only weak references to tasks.
_stop_tasks: set[asyncio.Task[Any]] = set()


@dataclass(frozen=True, slots=True)
class ConnectionConfig:
    """The comma-separated broker addresses and the security settings of a cluster."""

    brokers: str
    tls: ssl.SSLContext | None = None
    sasl: str | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    token_provider: MskTokenProvider | None = None

    def get_client_options(self) -> dict[str, Any]:
        """Return the keyword arguments that every aiokafka client accepts."""
        return {"bootstrap_servers": self.brokers.split(",")} | self._get_connection_options()

    async def connect(self) -> AIOKafkaClient:
        """Bootstrap a client. Raise `InputError` for wrong settings, otherwise `VenueError`."""
        client = AIOKafkaClient(**self.get_client_options())
        try:
            await client.bootstrap()
        except RETRIABLE_ERRORS:
            raise await self._diagnose_bootstrap_failure() from None
        return client

    def describe_error(self, error: BaseException) -> str:
        """Describe a transient error. Raise `InputError` if a retry cannot succeed."""
        if isinstance(error, _AUTHORIZATION_ERRORS):
            raise InputError(f"Kafka denies a required permission: {error}") from None
        if isinstance(error, errors.MessageSizeTooLargeError):
            raise InputError(
                "Kafka rejects a record as too large; increase max.message.bytes"
            ) from None
        if isinstance(error, VenueError):
            return str(error)
        return f"a request to Kafka at {self.brokers} failed ({type(error).__name__})"

    def _get_connection_options(self) -> dict[str, Any]:
        transport = "SSL" if self.tls else "PLAINTEXT"
        return {
            "client_id": "comove",
            "request_timeout_ms": REQUEST_TIMEOUT_SECONDS * 1_000,
            "security_protocol": f"SASL_{transport}" if self.sasl else transport,
            "ssl_context": self.tls,
            "sasl_mechanism": self.sasl or "PLAIN",
            "sasl_plain_username": self.user,
            "sasl_plain_password": self.password,
            "sasl_oauth_token_provider": self.token_provider,
        }

    async def _diagnose_bootstrap_failure(self) -> Exception:
        """Connect again to find the cause, which aiokafka only logs."""
        cause = "the broker returned no metadata"
        for host, port, _ in collect_hosts(self.brokers.split(","), randomize=False):
            try:
                (await create_conn(host, port, **self._get_connection_options())).close()
            except TokenError as error:
                cause = str(error)
            except errors.SaslAuthenticationFailed:
                if self.token_provider:
                    return InputError(
                        f"Kafka rejects the IAM token for {self.token_provider.region}; check the "
                        "AWS credentials and their permission kafka-cluster:Connect"
                    )
                return InputError(f"Kafka rejects the user {self.user!r} or its password")
            except errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError:
                return InputError(f"Kafka at {self.brokers} does not support --sasl {self.sasl}")
            except ssl.SSLCertVerificationError as error:
                return InputError(
                    f"the certificate of {host} is not trusted ({error.verify_message}); "
                    "pass its certificate authority with --ca"
                )
            except TimeoutError:
                cause = "the connection timed out"
            except ConnectionRefusedError:
                cause = "the connection was refused"
            except ssl.SSLError, ConnectionError, errors.KafkaError:
                cause = "the broker closed the connection; check --tls, --cert and --sasl"
            except OSError as error:
                cause = error.strerror or "none of its addresses accepts a connection"
        return VenueError(f"cannot reach Kafka at {self.brokers}: {cause}")


async def stop_clients(*stop_calls: Coroutine[Any, Any, None]) -> None:
    """Await the calls for up to `STOP_TIMEOUT_SECONDS`, and leave the rest in the background.

    Stopping a client can block indefinitely while its broker is down.
    """
    if tasks := [asyncio.create_task(call) for call in stop_calls]:
        _stop_tasks.update(tasks)
        for task in tasks:
            task.add_done_callback(_discard_stop_task)
        await asyncio.wait(tasks, timeout=STOP_TIMEOUT_SECONDS)


def _discard_stop_task(task: asyncio.Task[Any]) -> None:
    _stop_tasks.discard(task)
    if not task.cancelled():
        # Retrieving the exception stops asyncio from logging it.
        task.exception()
