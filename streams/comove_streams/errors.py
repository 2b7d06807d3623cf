"""Errors that the user can act on. Each message names the cause and needs no traceback."""


class InputError(Exception):
    """A file, flag or setting is invalid."""


class VenueError(Exception):
    """A venue is unreachable or rejects all requests."""
