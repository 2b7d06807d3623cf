"""Errors that become an HTTP response with the error's message as its text."""


class ApiError(Exception):
    """A parameter is invalid. Unlike aiohttp's exceptions, the worker process can raise these."""

    status = 400


class NotFoundError(ApiError):
    status = 404


class TooLargeError(ApiError):
    status = 413


class UnavailableError(ApiError):
    """The same request can succeed later."""

    status = 503
