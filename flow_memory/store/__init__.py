"""The scoped store: values, lists and dictionaries."""
