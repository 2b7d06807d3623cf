"""One service, one browser and one page per device, shared by the tests of this directory."""

from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest

from comove_monitor.config.schema import RuleConfig
from tests.monitor.web.client import SMALL_WINDOWS, ControlledFeed, run_service
from tests.monitor.web.page.helpers import (
    DEVICES,
    MARKUP_MARKET,
    MARKUP_SYMBOLS,
    open_page,
    show_state,
)
from tests.support.browser import launch_browser
from tests.support.polling import wait_until

HOLDINGS = """symbol,value,portfolio
CHIP1,50000,core
CHIP2,30000,core
BANK1,20000,core
FUEL1,-10000,<b>short</b>
UNLISTED,5000,core
"""
RULES = [
    RuleConfig(name="WideCluster", measure="supermolecule_share", above=0.4, markets=["m"]),
    RuleConfig(name="LowIndex", measure="index", below=95, markets=["m"]),
    RuleConfig(name="ChipDrop", measure="symbol_return", symbol="CHIP1", below=-0.5, markets=["m"]),
]


class MarkupFeed(ControlledFeed):
    """A market whose names are markup, and whose first two symbols form an atom."""

    def __init__(self):
        super().__init__(symbols=MARKUP_SYMBOLS, simulated=True)
        self._random, self._log_level = np.random.default_rng(0), 0.0

    def transform_prices(self, prices):
        self._log_level += self._random.normal(0, 0.012)
        return prices * np.exp(self._log_level * (np.arange(len(prices)) < 2))


@pytest.fixture(scope="package")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture(scope="package")
def client(tmp_path_factory):
    """Market `m` has 40 symbols, holdings and rules, and a crash in its history."""
    (holdings := tmp_path_factory.mktemp("page") / "holdings.csv").write_text(HOLDINGS)
    feeds = {
        "m": ControlledFeed(-600, 750, 40),
        "top100": ControlledFeed(symbol_count=100),
        "top150": ControlledFeed(symbol_count=150),
        "new": ControlledFeed(history_count=9),
        MARKUP_MARKET: MarkupFeed(),
    }
    overrides = {"m": {"holdings": str(holdings), "short_window": 72, "long_window": 480}}
    with run_service(feeds, SMALL_WINDOWS, rules=RULES, settings_by_market=overrides) as client:
        wait_until(lambda: client.get_json("/api/prepare")["ready"])
        yield client


@pytest.fixture(scope="package")
def get_page(browser, client):
    with ExitStack() as stack:
        yield cache(lambda device: stack.enter_context(open_page(browser, client.url, device)))


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture
def page(get_page, device):
    """The desktop in the light scheme, and the phone in the dark one."""
    page = get_page(device)
    yield page
    errors, page.errors[:] = list(page.errors), []
    page.unroute_all()
    # This view requests nothing, so that an idle page uses little CPU.
    show_state(page, view="health")
    assert errors == []


@pytest.fixture
def alerts(client):
    """The first firing of each alert of market `m`, by name."""
    history = client.get_json("/api/alerts?market=m")
    return {alert["name"]: alert for alert in reversed(history) if alert["status"] != "resolved"}
