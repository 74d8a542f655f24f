"""Reads a collection's records from users' files, and writes them to files."""
