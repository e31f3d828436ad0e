"""Evals as checks in CI: `expect`, the pytest plugin, YAML suites and eval files."""
