"""Facts to and from files. It knows nothing of the store."""
