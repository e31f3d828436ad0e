"""Making more cases."""
