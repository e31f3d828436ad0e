"""Live widgets for editing prompts and labelling. They need a running kernel."""
