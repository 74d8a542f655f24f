"""Gives `memory.py` the type of a token counter."""

from flow_memory.threads.window import TokenCounter as TokenCounter
