"""The store in Redis. Each request is one call of a Lua script."""
