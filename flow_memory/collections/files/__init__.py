"""A collection's records, from and to users' files."""
