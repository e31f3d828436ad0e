"""Finding a better prompt, by a search or by hand, and the held-out cases that keep both honest."""
