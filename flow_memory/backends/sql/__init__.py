"""The store in a SQL database. Each request is one transaction.

`reads` and `writes` hold the commands, written once for both databases. They work on a `Rows`, which `sqlite_rows`
and `postgres_rows` complete. `sqlite` and `postgres` are the backends. The other `postgres_` modules say what a
request loads, send its changes, and answer the requests that span namespaces.
"""
