"""Build blocks from a venue: live trades over WebSocket, and backfill from REST candles."""
