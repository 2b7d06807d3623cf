"""The request handlers of the JSON API."""
