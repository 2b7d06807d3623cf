"""When losses become a `DataLoss` notice."""

from comove_monitor.live.data_loss import DataLossNotices
from comove_streams import losses as losses_module
from comove_streams.losses import LossLog


def record_late(losses, total_count):
    """Record the drops, and return the counts that are due for a notification."""
    losses.record_drops("late", total_count, "A cause")
    return [loss.count for loss in losses.pop_pending()]


def test_drops_are_reported_first_then_at_tenfold_counts_or_daily(monkeypatch):
    losses = LossLog()
    assert [record_late(losses, count) for count in (0, 2, 2, 19, 20)] == [[], [2], [], [], [20]]
    assert record_late(losses, 21) == []
    assert losses.latest["late"].message == "Dropped 21 as late since startup. A cause."
    monkeypatch.setattr(losses_module, "REPEAT_INTERVAL", 0)
    assert [record_late(losses, count) for count in (21, 22)] == [[], [22]]


def test_losses_within_a_minute_share_the_next_notice():
    losses, notices = LossLog(), DataLossNotices("m")
    assert notices.pop_notice(losses) is None
    losses.record_gap("gap", "First.")
    notice = notices.pop_notice(losses)
    assert (notice.name, notice.severity, notice.summary) == ("DataLoss", "warning", "First.")
    losses.record_gap("gap", "Second.")
    losses.record_drops("bad_price", 1_200, "A cause")
    assert notices.pop_notice(losses) is None
    notice = notices.pop_notice(losses, is_final=True)
    assert notice.title == "Data lost: gap, 1,200 bad price"
    assert notice.summary.startswith("Second. Dropped 1,200")
