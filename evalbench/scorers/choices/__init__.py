"""Multiple choice: a case's options, and the one that a reply chooses."""
