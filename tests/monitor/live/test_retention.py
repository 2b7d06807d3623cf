"""The deletion of old blocks and readings."""

import pytest

from comove_monitor.live.retention import delete_expired_page, parse_retention
from comove_streams.errors import InputError
from comove_streams.live.older_history import HISTORY_REQUEST_KEY
from comove_streams.times import DAY, HOUR
from tests.monitor.web.client import SMALL_WINDOWS, ControlledFeed, run_service
from tests.support.polling import wait_until

pytestmark = pytest.mark.integration


def get_block_ends(market):
    ends = [block.end for block in market.store.iter_blocks()]
    assert ends == [end for end, _ in market.store.iter_readings()]
    return ends


def test_retention_changes_no_later_reading_until_a_recomputation(tmp_path, monkeypatch):
    def create_feeds(*arguments):
        return {name: ControlledFeed(*arguments) for name in ("pruned", "complete")}

    with run_service(create_feeds(-600, 400), state=tmp_path) as client:
        market = client.markets["pruned"]
        ends = get_block_ends(market)
        market.store.set_metadata(HISTORY_REQUEST_KEY, {"time": 1})
        assert delete_expired_page(market.persistent_engine, DAY) == 0
        market.store.set_metadata(HISTORY_REQUEST_KEY, None)
    monkeypatch.setattr("comove_monitor.live.retention.CHECK_INTERVAL_SECONDS", 0.05)
    with run_service(
        {"pruned": ControlledFeed(-200, 0)}, state=tmp_path, retention="10d"
    ) as client:
        market = client.markets["pruned"]
        wait_until(lambda: market.store.count_blocks() < 400)
        assert get_block_ends(market)[0] == (ends[-1] - 10 * DAY) // DAY * DAY + HOUR
        delete_expired_page(market.persistent_engine, DAY)
        first_end, *later_ends = get_block_ends(market)
        assert 2 * 90 <= 1 + len(later_ends) <= 2 * 90 + 24
    with run_service(create_feeds(-200, 20), state=tmp_path) as client:
        pruned, complete = client.markets.values()
        assert pruned.status.reading == pytest.approx(complete.status.reading)
        assert complete.store.count_blocks() == 420
    settings = SMALL_WINDOWS | {"short_window": 25}
    with run_service({"pruned": ControlledFeed(-180, 0)}, settings, tmp_path) as client:
        end, reading = next(client.markets["pruned"].store.iter_readings())
        assert (end, reading["index"], reading["risk"]) == (first_end, 100, None)
        assert client.markets["pruned"].status.reading["risk"] is not None


def test_minutes_are_not_accepted_for_months():
    with pytest.raises(InputError, match="retention must be 1d or more"):
        parse_retention("6m")
