"""Conversation threads, kept in the store's lists."""
