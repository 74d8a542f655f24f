"""The name under which a test of cancellation reaches the store's INSERT."""

from flow_memory.backends.sql.sqlite import SQLiteRows

writes = SQLiteRows
