"""Evals as checks in CI: the pytest plugin and `evalbench run`. They use the public names, as a script does."""
