from comove_monitor.alerts.alert import create_alert
from comove_monitor.store.database import Database
from comove_monitor.store.market_store import MarketStore
from comove_monitor.web.history import RangeSelection, select_alerts


def test_symbol_filter_matches_the_spelling_in_a_rule(tmp_path):
    evidence = {"rule": "Drop", "symbols": ["btc"]}
    alert = create_alert("m", "Drop", "firing", since=1, time=1, summary="", evidence=evidence)
    with Database(tmp_path, write=True) as database:
        store = MarketStore(database, "m")
        store.add_alerts([alert])
        selection = RangeSelection(0, 10**9, limit=10)
        assert select_alerts(store, selection, "BTC-USD") == [alert]
        assert select_alerts(store, selection, "ETH-USD") == []
