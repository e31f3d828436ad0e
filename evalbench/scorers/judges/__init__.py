"""Judges: models that answer typed questions about a trial."""
