"""Starts the command."""

import atexit
import gc


def start() -> int:
    """Importing makes many objects and no garbage, so the collector is kept from looking, now and at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from flow_memory.cli.main import main

    return main()
