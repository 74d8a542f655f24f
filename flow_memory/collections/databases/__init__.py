"""SQLite and PostgreSQL: their transactions, and the SQL in which they differ."""
