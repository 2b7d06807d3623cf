"""The checks that every detector must pass, built-in or not, and their simulated markets."""
