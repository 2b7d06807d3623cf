"""Create alerts and routes, and run delivery workers."""

import asyncio

from comove_monitor.alerts.alert import create_alert
from comove_monitor.alerts.delivery import DeliveryWorker
from comove_monitor.alerts.routes.factory import create_routes
from comove_monitor.config.schema import RouteConfig


def create_test_alert(
    name="CrashPrecursor", status="firing", market="crypto", summary="A test.", **fields
):
    defaults = {"since": 0, "time": 0, "evidence": {}}
    return create_alert(market, name, status, summary=summary, **defaults | fields)


def create_test_routes(*urls, public_url=None, **settings):
    return create_routes([RouteConfig(url=url, **settings) for url in urls], public_url)


def get_pending_alerts(outbox, route):
    return [alert for message in outbox.get_pending(route.key) for alert in message.alerts]


def age_outbox(outbox, seconds):
    """Increase the age of every pending message by `seconds`."""
    outbox.database.execute("UPDATE outbox SET queued = queued - ?", seconds)


def run_delivery_workers(outbox, routes, is_done=None):
    """Run and return the workers, until `is_done(workers)` or the first route's queue is empty."""
    is_done = is_done or (lambda _: not outbox.get_pending(routes[0].key))

    async def run_workers():
        workers = [DeliveryWorker(route, outbox, list) for route in routes]
        tasks = [asyncio.create_task(worker.run()) for worker in workers]
        async with asyncio.timeout(60):
            while not is_done(workers):
                await asyncio.sleep(0.02)
        for task in tasks:
            task.cancel()
        return workers

    return asyncio.run(run_workers())
