"""Ranks texts for a query, by keywords and by embeddings. Facts and collections both build on it."""
