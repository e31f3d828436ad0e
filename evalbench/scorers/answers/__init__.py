"""Reading the answer out of a reply, for scorers, metrics and the diagnosis."""
