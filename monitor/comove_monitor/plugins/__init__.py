"""Loading and validation of users' detector classes."""
