"""Set fake API keys for every venue test."""

from tests.support.venues.equity_servers import fake_api_keys  # noqa: F401
