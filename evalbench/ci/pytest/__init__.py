"""The pytest plugin: each marked test is a trial."""

MARKER = "evalbench"
RECORD = "evalbench_record"
"""The attribute of a test's report that carries its trial, also from an xdist worker to the controller."""
