"""Long-term facts about a user, and each agent's own."""
