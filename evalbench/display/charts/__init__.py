"""Altair charts. Each is drawn from an aggregate with fixed column names, so any size or name of variant works."""
