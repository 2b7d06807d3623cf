"""Replacing the routes at run time, and removing a market."""

import asyncio
import time

from comove_monitor.alerts.dispatcher import Dispatcher
from comove_monitor.alerts.notifier import Notifier
from comove_monitor.store.market_store import MarketStore
from tests.monitor.alerts.helpers import create_test_alert, create_test_routes, get_pending_alerts
from tests.support.network import WebhookReceiver


async def wait_until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def test_new_route_receives_the_active_alerts_and_a_summary_of_the_old_queue(outbox, receiver):
    async def replace_failing_route():
        dispatcher = Dispatcher(outbox, [retained_route, old_route], ["crypto"], list)
        workers, task = dispatcher.workers, asyncio.create_task(dispatcher.run())
        await wait_until(lambda: len(retained_receiver.accepted) == 3 and workers[1].is_failing)
        # The second replacement must repeat nothing.
        for _ in range(2):
            notifier.set_routes([new_route, retained_route])
            dispatcher.replace_routes([new_route, retained_route])
            await wait_until(lambda: len(receiver.accepted) >= 2)
            await asyncio.sleep(0.2)
            await dispatcher.flush_outbox()
        assert [worker.route for worker in workers] == [new_route, retained_route]
        assert (workers[1].result_counts["sent"], dispatcher.is_delivering) == (4, True)
        task.cancel()

    with WebhookReceiver() as retained_receiver, WebhookReceiver() as old_receiver:
        old_receiver.status = 403
        retained_route, old_route, new_route = create_test_routes(
            retained_receiver.url, old_receiver.url, receiver.url
        )
        notifier = Notifier(MarketStore(outbox.database, "crypto"), [retained_route, old_route])
        transitions = (
            ("FeedStale", "firing"),
            ("FeedStale", "resolved"),
            ("CrashPrecursor", "firing"),
        )
        notifier.notify_alerts(
            [create_test_alert(*each, time=time.time_ns()) for each in transitions]
        )
        asyncio.run(replace_failing_route())
    active, summary = receiver.accepted
    assert (active["name"], summary["name"]) == ("CrashPrecursor", "OutageSummary")
    assert "Fired and resolved: FeedStale." in summary["summary"]
    assert len(outbox.get_pending(old_route.key)) == 3


def test_alerts_of_a_removed_market_resolve_once_and_fire_again_when_it_returns(outbox, receiver):
    async def run_dispatcher(expected_count):
        dispatcher = Dispatcher(outbox, routes, ["stocks"], list)
        task = asyncio.create_task(dispatcher.run())
        await wait_until(lambda: len(receiver.accepted) >= expected_count)
        await dispatcher.flush_outbox()
        task.cancel()

    def notify_firing(market):
        firing = create_test_alert(market=market, time=time.time_ns())
        Notifier(MarketStore(outbox.database, market), routes).notify_alerts([firing])

    routes = create_test_routes(receiver.url)
    notify_firing("stocks")
    notify_firing("crypto")
    for _ in range(2):
        asyncio.run(run_dispatcher(3))
    _, firing, resolution = receiver.accepted
    assert (resolution["id"], resolution["status"]) == (firing["id"], "resolved")
    assert "no longer watches this market" in resolution["summary"]
    notify_firing("crypto")
    (second_firing,) = get_pending_alerts(outbox, routes[0])
    assert second_firing.status == "firing"
    assert second_firing.id != firing["id"]
