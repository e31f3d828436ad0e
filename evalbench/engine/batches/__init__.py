"""Runs whose model calls go through the providers' batch APIs."""
