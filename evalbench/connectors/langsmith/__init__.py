"""Experiments to LangSmith."""
