"""Reads users' files within size limits: text, JSON, tables and workbooks. Facts and collections both build on it."""
