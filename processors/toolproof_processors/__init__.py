"""Log in, rows out; alerts; rebuild."""
