"""Tells when two facts are the same, and when one replaces another. It knows nothing of the store."""
