"""Reads users' files, within a limit. It knows nothing of what they are about."""
