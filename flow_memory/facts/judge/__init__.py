"""Decides whether two facts are duplicates, and whether one replaces another. It works on text, not on the store.

`duplicates` and `overrides` are the entry points. Both use rules for English: `parser` turns text into statements, and
`contradictions` compares those. What the rules cannot settle goes to `score` or to a language `model`.
"""
