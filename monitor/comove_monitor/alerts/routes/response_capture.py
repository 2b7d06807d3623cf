"""Capture the HTTP responses that a library receives through `requests`.

Apprise's results contain success or failure and log text, but neither the status code nor the
headers of a response, and its plugins accept no session. Honouring `Retry-After` therefore needs a
wrapper around `requests.Session.send`, which is installed only while a capture is in progress.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import requests

_responses: ContextVar[list[requests.Response]] = ContextVar("responses")


class _SendWrapper:
    """A reference-counted wrapper, because several routes can send concurrently."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._reference_count == 0:
                original_send = self._original_send = requests.Session.send

                def send_and_capture(*args: Any, **kwargs: Any) -> requests.Response:
                    response = original_send(*args, **kwargs)
                    _responses.get([]).append(response)
                    return response

                requests.Session.send = send_and_capture  # type: ignore[method-assign]
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                requests.Session.send = self._original_send  # type: ignore[method-assign]


_send_wrapper = _SendWrapper()


@contextmanager
def capture_responses() -> Iterator[list[requests.Response]]:
    """Yield a list of the responses received in this context, including threads that inherit it."""
    responses: list[requests.Response] = []
    with _send_wrapper, _responses.set(responses):
        yield responses
