"""Administration of a store: backup, restore, the health check, and the record of sign-outs."""
