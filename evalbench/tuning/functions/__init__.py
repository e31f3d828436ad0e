"""Tuning the prompts that a function takes as keyword arguments."""
