"""The one rule for what may leave the machine."""
