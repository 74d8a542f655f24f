"""The SQLite backend: one transaction a request."""
