"""The search for a better prompt, and the held-out cases that keep it honest."""
