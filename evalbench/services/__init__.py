"""Clients for outside services."""
