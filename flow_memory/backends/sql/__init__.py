"""The store in a SQL database. Each request is one transaction.

`reads` and `writes` hold the commands, and `rows` all of their SQL. `sqlite` adds what is particular to SQLite.
"""
