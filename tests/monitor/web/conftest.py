import pytest

from tests.monitor.web.client import ControlledFeed, run_service


@pytest.fixture(autouse=True)
def _unset_token(monkeypatch):
    monkeypatch.delenv("COMOVE_TOKEN", raising=False)


@pytest.fixture
def feed():
    return ControlledFeed()


@pytest.fixture
def client(feed):
    with run_service({"m": feed}) as client:
        yield client
