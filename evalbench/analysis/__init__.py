"""Statistics on results, as pure functions."""
