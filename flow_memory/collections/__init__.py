"""Records with fields, relations, filters and search, in SQLite or PostgreSQL."""
