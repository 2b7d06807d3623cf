"""Print status messages and progress bars to standard error."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_captured_messages: ContextVar[list[str] | None] = ContextVar("captured_messages", default=None)


def escape_control_characters(text: str) -> str:
    """Escape unprintable characters, so that input cannot inject terminal codes or log lines."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


class ConsoleHandler(logging.Handler):
    """Print each record above the progress bar. The default format is the escaped message."""

    def __init__(self, formatter: logging.Formatter | None = None) -> None:
        super().__init__()
        self.setFormatter(formatter)

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        # A monitor can outlive its terminal, after which every write fails.
        with suppress(OSError):
            console.print(text if self.formatter else escape_control_characters(text))


# Status messages are a command's output, so they have a logger that --log-level does not affect.
status_logger = logging.Logger("comove", logging.INFO)
status_logger.addHandler(ConsoleHandler())


@contextmanager
def capture_status() -> Iterator[list[str]]:
    """Collect this context's status messages instead of printing them, and show no progress."""
    messages: list[str] = []
    with _captured_messages.set(messages):
        yield messages


def print_status(text: str, level: int = logging.INFO) -> None:
    if (messages := _captured_messages.get()) is None:
        status_logger.log(level, "%s", text)
    else:
        messages.append(text)


def create_progress_bar() -> Progress:
    """Create a transient progress bar, which is disabled unless standard error is a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


def track_progress[Item](items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Yield `items` while showing a progress bar."""
    if _captured_messages.get() is not None:
        yield from items
        return
    with create_progress_bar() as progress:
        yield from progress.track(items, total, description=description)
