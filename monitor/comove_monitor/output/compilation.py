"""Report kernel compilation, which delays the first run after an install."""

from collections.abc import Iterator
from contextlib import contextmanager

from numba.core.event import Event, Listener, install_listener

from comove_monitor.output.console import print_status

COMPILATION_MESSAGE = "Compiling the numerical kernels. Later runs load them from a cache."


class _CompilationListener(Listener):
    def __init__(self) -> None:
        self._has_reported = False

    def on_start(self, event: Event) -> None:
        if not self._has_reported:
            self._has_reported = True
            print_status(COMPILATION_MESSAGE)

    def on_end(self, event: Event) -> None:
        pass


@contextmanager
def report_compilation() -> Iterator[None]:
    """Print one status line when the first kernel that is not in numba's cache is compiled."""
    with install_listener("numba:compile", _CompilationListener()):
        yield
