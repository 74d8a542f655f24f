"""Looking after a store: backup, restore and a check of its health."""
