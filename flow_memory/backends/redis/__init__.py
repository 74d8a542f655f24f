"""The Redis backend: one Lua script call a request."""
