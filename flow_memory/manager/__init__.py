"""The Memory Manager: facts, the store and threads in the browser."""
