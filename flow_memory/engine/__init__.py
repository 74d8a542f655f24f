"""What the features share: commands, plans, optimistic transactions and leases."""
