"""Checks arguments, and turns values into JSON and back. No I/O."""
