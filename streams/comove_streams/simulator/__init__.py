"""A simulated exchange for the demo and the tests. It proves nothing about real markets."""
