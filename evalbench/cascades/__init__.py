"""Cascades, and the search for the cheapest setup that is proved as good."""
