"""Launch Chromium."""

import shutil
from contextlib import contextmanager

lazy from playwright.sync_api import sync_playwright

from tests.support.environment import skip_or_fail

DISABLED_FEATURES = ("gpu", "quic", "background-networking", "component-update", "sync")


@contextmanager
def launch_browser():
    """Yield a headless Chromium. `asyncio.run` fails on this thread until the context exits."""
    executable = shutil.which("chromium") or skip_or_fail("needs chromium on the PATH")
    flags = [f"--disable-{name}" for name in DISABLED_FEATURES]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=flags)
