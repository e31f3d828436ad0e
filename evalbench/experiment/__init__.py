"""The public entry points: signatures, docstrings, and calls into the folders below."""
