"""The path by which a test imports the SQL commands."""

from flow_memory.backends.sql import writes as writes
