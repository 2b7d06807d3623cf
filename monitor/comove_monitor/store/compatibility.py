"""Refuse settings that would build blocks incompatible with a market's stored blocks."""

from collections.abc import Mapping
from typing import Any

from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.schema import IDENTITY_KEY
from comove_streams.errors import InputError
from comove_streams.times import format_duration

_SETTING_LABELS = {
    "block": "block length",
    "price_rule": "price rule",
    "calendar": "calendar",
    "source": "source",
    "simulated": "data type",
}


def check_stored_config(store: MarketStore, identity: Mapping[str, Any]) -> None:
    """Merge `identity` into the stored settings.

    Raise `InputError` if a value differs from the stored one and the market already has blocks.
    """
    stored = store.get_metadata(IDENTITY_KEY) or {}
    if store.get_last_block_end() is not None:
        for key, value in identity.items():
            if stored.get(key, value) != value:
                raise InputError(
                    f"{store.database.path.parent} contains {store.market_name!r} with the "
                    f"{_SETTING_LABELS[key]} {_format_setting(key, stored[key])}, not "
                    f"{_format_setting(key, value)}. Nothing was changed: restore that setting, "
                    "or use another --market or --state"
                )
    store.set_metadata(IDENTITY_KEY, {"simulated": False} | stored | dict(identity))


def _format_setting(key: str, value: Any) -> str:
    if key == "simulated":
        return "simulated" if value else "real"
    return format_duration(value) if key == "block" else str(value or "none")
