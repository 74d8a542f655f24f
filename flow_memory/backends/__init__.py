"""Backends run commands on one namespace atomically, and list what exists."""
