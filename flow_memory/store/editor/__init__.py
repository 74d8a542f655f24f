"""The operator's view of a scope: reading it in pages, and edits that apply only to what was shown."""
