"""Reads facts from files and writes them to files. Storing them is the job of `facts.file_import`."""
