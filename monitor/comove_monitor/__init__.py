"""The program: commands, configuration, engine, store, alerts, reports and the web server."""

__version__ = "0.2.0"
