"""Ready-made tasks: prompts, recorded outputs and agents."""
