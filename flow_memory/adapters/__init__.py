"""Threads in the shapes that agent frameworks expect. Each module needs its own extra."""
