"""The public entry points. They are thin, and hand results to the layers below."""
