"""URL, TLS and retry helpers shared by all network clients."""

import ipaddress
import random
import ssl
import time
from email.utils import parsedate_to_datetime
from functools import cache
from urllib.parse import urlsplit

lazy import certifi

MAX_RETRY_AFTER_SECONDS = 3 * 86_400.0


def get_host(url: str) -> str:
    """Return the host and port, which are safe to log. The rest of `url` may contain a secret."""
    return urlsplit(url).netloc.rpartition("@")[2]


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def create_tls_context(cafile: str | None = None) -> ssl.SSLContext:
    """Return a client context that trusts only `cafile`, or else the system's and certifi's CAs.

    Some Python builds, such as python.org's for macOS, have no system certificates.
    """
    context = ssl.create_default_context(cafile=cafile)
    if not cafile:
        context.load_verify_locations(certifi.where())
    return context


@cache
def get_tls_context() -> ssl.SSLContext:
    """Return the shared result of `create_tls_context()`, which callers must not modify."""
    return create_tls_context()


def describe_connection_error(error: Exception) -> str:
    """Return the cause of a failed connection, without its URL, which may contain a secret."""
    cause = getattr(error, "certificate_error", error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted: {cause.verify_message}; "
            "for a private certificate authority, set SSL_CERT_FILE"
        )
    return getattr(error, "strerror", None) or type(error).__name__


def compute_backoff(failure_count: int, initial_delay: float, max_delay: float) -> float:
    """Return an exponential backoff in seconds, plus up to 50% jitter to desynchronize clients."""
    delay = min(initial_delay * 2.0 ** min(failure_count - 1, 20), max_delay)
    return delay * random.uniform(1, 1.5)


def parse_retry_after(header: str | None) -> float:
    """Parse a `Retry-After` header (seconds or a date) to seconds. Return 0 if it is invalid."""
    try:
        if header is None or header.strip().isdigit():
            return min(float(header or 0), MAX_RETRY_AFTER_SECONDS)
        seconds = parsedate_to_datetime(header).timestamp() - time.time()
        return min(max(seconds, 0.0), MAX_RETRY_AFTER_SECONDS)
    except ValueError:
        return 0.0
