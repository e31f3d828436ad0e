"""Limits that results must meet, and assertions on one output."""
