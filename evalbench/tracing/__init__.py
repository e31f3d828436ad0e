"""The trial that is running, and the spans that it records."""
