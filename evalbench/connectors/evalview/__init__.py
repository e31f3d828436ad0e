"""Test suites in YAML, in the format of EvalView 0.1.3."""
