"""The command `flow-memory`."""
