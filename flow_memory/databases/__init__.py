"""Connections, transactions and errors of the SQL databases, for the store and for collections."""
