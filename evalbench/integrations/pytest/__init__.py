"""The pytest plugin: each marked test is a trial."""
