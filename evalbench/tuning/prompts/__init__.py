"""Tuning a `Prompt`: its candidates, and the changes that make them."""
