"""Evals as checks in CI: the pytest plugin, YAML suites and eval files."""
