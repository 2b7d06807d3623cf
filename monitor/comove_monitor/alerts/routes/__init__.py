"""Alert destinations. A URL may be a secret, so no log line or error message includes one."""
