"""The SQLite file that holds experiments and cached model replies."""
