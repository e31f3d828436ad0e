"""The `evalbench` command. It has no logic of its own."""
