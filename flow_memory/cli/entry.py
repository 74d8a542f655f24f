"""The entry point of the `flow-memory` script."""

import atexit
import gc


def start() -> int:
    """Run the command. Imports create many objects and no garbage, so skipping garbage collection saves time."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from flow_memory.cli.main import main

    return main()
