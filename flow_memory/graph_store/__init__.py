"""LangGraph's long-term memory: JSON items under namespaces. It needs no LangGraph, so that erasure works anywhere."""
