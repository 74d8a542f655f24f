"""Ranks texts for a query, by keywords and by meaning. It knows nothing of the store."""
