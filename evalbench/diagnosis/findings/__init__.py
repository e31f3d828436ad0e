"""Each kind of finding, and what they share."""
