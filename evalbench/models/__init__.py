"""Calling models: providers, rate limits, the reply cache, prices and local models."""
