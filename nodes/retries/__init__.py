"""An attempt of a flow, and the tasks and transactions that a unit of work waits for."""
