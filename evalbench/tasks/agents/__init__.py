"""Agents as tasks, and reading what their frameworks return."""
