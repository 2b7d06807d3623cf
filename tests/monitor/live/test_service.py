"""How the service builds and supervises its markets."""

import asyncio

import pytest

from comove_monitor.config.loading import load_service_config
from comove_monitor.config.schema import Config, MarketConfig
from comove_monitor.live.service import MonitorService
from tests.monitor.alerts.helpers import create_test_alert
from tests.support.network import fetch_url
from tests.support.servers import run_simulated_exchange


def test_selected_market_runs_although_a_route_filters_on_another_market(tmp_path):
    urls = 'ws_url = "ws://127.0.0.1:1"\nrest_url = "http://127.0.0.1:1"\n'
    path = tmp_path / "comove.toml"
    path.write_text(
        f'[[markets]]\nname = "crypto"\n{urls}[[markets]]\nname = "stocks"\n{urls}'
        '[[routes]]\nurl = "http://127.0.0.1:1/stocks"\nmarkets = ["stocks"]\n'
        '[[routes]]\nurl = "http://127.0.0.1:1/both"\nmarkets = ["crypto", "stocks"]\n'
    )
    service = MonitorService(load_service_config({"config": path, "market": "crypto"}))
    alert = create_test_alert(market="crypto")
    assert [market.name for market in service.markets] == ["crypto"]
    accepting_labels = [route.label for route in service.routes if route.accepts(alert)]
    assert accepting_labels == ["terminal", "webhook-2"]


@pytest.mark.integration
def test_crashed_market_fails_the_health_probe_and_is_fatal_if_it_is_the_only_one(tmp_path):
    async def raise_error(_):
        raise RuntimeError("a bug")

    async def get_health_after_crash(names):
        settings = {"ws_url": exchange.ws_url, "rest_url": exchange.rest_url, "history": "1d"}
        markets = [MarketConfig(name=name, **settings) for name in names]
        service = MonitorService(Config(state=str(tmp_path), listen="127.0.0.1:0", markets=markets))
        service.markets[0].feed.run = raise_error
        task = asyncio.create_task(service.run())
        while not (service.crashed_markets or task.done()):
            await asyncio.sleep(0.05)
        response = await asyncio.to_thread(fetch_url, f"{service.url}healthz")
        service.stop_event.set()
        await task
        return response

    with run_simulated_exchange(1) as exchange:
        response = asyncio.run(get_health_after_crash(["a", "b"]))
        assert response == (503, "a crashed with RuntimeError\n")
        with pytest.raises(RuntimeError, match="a bug"):
            asyncio.run(get_health_after_crash(["a"]))
