"""Exposure and risk of a user's holdings."""
