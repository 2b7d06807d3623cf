import pytest

from comove_monitor.store.database import Database
from comove_monitor.store.outbox import Outbox
from tests.support.network import WebhookReceiver


@pytest.fixture
def outbox(tmp_path):
    with Database(tmp_path, write=True) as database:
        yield Outbox(database)


@pytest.fixture
def receiver():
    with WebhookReceiver() as receiver:
        yield receiver
